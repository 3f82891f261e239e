# What sandboxes and helpers share: the sandbox's user, git's defaults, the usual locale and no way to gain a privilege.
ARG PARENT
FROM ${PARENT}
COPY gitconfig /etc/gitconfig
RUN echo 'agent:x:64000:64000:agentbox sandbox:/home/agent:/bin/bash' >> /etc/passwd \
 && echo 'agent:x:64000:' >> /etc/group \
 && mkdir -p /home/agent /workspace /.agentbox/tools /.agentbox/tmp \
 && localedef -i en_US -f UTF-8 en_US.UTF-8 \
 && find / -xdev -type f -perm /6000 -exec chmod a-s {} +
