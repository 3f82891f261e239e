# The packages that agentbox depends on, copied from the host's installation.
ARG PARENT
FROM ${PARENT}
COPY agentbox/ /opt/agentbox/
