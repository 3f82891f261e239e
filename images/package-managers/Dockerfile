# pnpm, Yarn and uv, beside Debian's npm and pip.
ARG PARENT
FROM ${PARENT}
COPY lib/ /usr/local/lib/package-managers/
COPY bin/ /usr/local/bin/
RUN cd /usr/local/bin && chmod 755 yarn uv ../lib/package-managers/pnpm/bin/* \
 && ln -s ../lib/package-managers/pnpm/bin/pnpm.cjs pnpm \
 && ln -s ../lib/package-managers/pnpm/bin/pnpx.cjs pnpx
