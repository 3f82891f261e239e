# Makes an operator's image fit for a sandbox: its user, its mount points and no way to gain a privilege.
set -e
PATH=$PATH:/usr/sbin:/usr/bin:/sbin:/bin
command -v bash >/dev/null || { echo "The image has no bash, which agents and checks need; add it to packages." >&2; exit 1; }
grep -qs '^[^:]*:[^:]*:64000:' /etc/passwd || echo 'agent:x:64000:64000:agentbox sandbox:/home/agent:/bin/bash' >> /etc/passwd
grep -qs '^[^:]*:[^:]*:64000:' /etc/group || echo 'agent:x:64000:' >> /etc/group
cmp -s /.agentbox/build/gitconfig /etc/gitconfig || cat /.agentbox/build/gitconfig >> /etc/gitconfig
mkdir -p /home/agent /workspace /.agentbox/tools
find / -xdev -type f \( -perm -4000 -o -perm -2000 \) -exec chmod a-s {} +
