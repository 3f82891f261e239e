# What sandboxes and helpers share: the sandbox's user, git's defaults and no way to gain a privilege.
ARG PARENT
FROM ${PARENT}
COPY gitconfig /etc/gitconfig
RUN echo 'agent:x:64000:64000:agentbox sandbox:/home/agent:/bin/bash' >> /etc/passwd \
 && echo 'agent:x:64000:' >> /etc/group \
 && mkdir -p /home/agent /workspace /.agentbox/tools /.agentbox/tmp \
 && find / -xdev -type f -perm /6000 -exec chmod a-s {} +
