# Where the git and chown steps run.
ARG PARENT
FROM ${PARENT}
COPY helper/ /.agentbox/helper/
