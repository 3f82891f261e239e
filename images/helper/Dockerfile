# The image of helper containers, where the git and chown steps run.
ARG PARENT
FROM ${PARENT}
COPY main.js /.agentbox/helper/
