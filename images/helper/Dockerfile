# Where the git and chown steps run. The heap snapshot spares each of them most of Node's start.
ARG PARENT
FROM ${PARENT}
COPY start.sh /.agentbox/start-helper.sh
COPY main.js /.agentbox/helper/
RUN cd /.agentbox/helper \
 && node --no-warnings --no-verify-snapshot-checksum --snapshot-blob heap.blob --build-snapshot main.js \
 && chmod 644 heap.blob
