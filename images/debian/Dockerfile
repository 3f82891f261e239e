# Debian with the packages of packages.txt. Where no image can be pulled, mmdebstrap makes the same instead.
ARG PARENT
FROM ${PARENT}
ARG PACKAGES
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends ${PACKAGES} \
 && rm -rf /var/lib/apt/lists/*
