# One agent CLI, in a layer of its own below everything that changes more often.
ARG PARENT
FROM ${PARENT}
COPY tools/ /.agentbox/tools/
