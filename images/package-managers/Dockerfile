# pnpm, Yarn, uv and Poetry, beside Debian's npm and pip.
ARG PARENT
FROM ${PARENT}
COPY lib/ /usr/local/lib/package-managers/
COPY bin/ /usr/local/bin/
# Set-up installs a pinned pnpm itself. Left alone, pnpm would try to download it, also where there is no network.
RUN cd /usr/local/bin && chmod 755 yarn uv ../lib/package-managers/pnpm/bin/* \
 && ln -s ../lib/package-managers/pnpm/bin/pnpm.cjs pnpm \
 && ln -s ../lib/package-managers/pnpm/bin/pnpx.cjs pnpx \
 && ln -s uv poetry \
 && printf '\nmanage-package-manager-versions=false\n' >> ../lib/package-managers/pnpm/dist/pnpmrc
