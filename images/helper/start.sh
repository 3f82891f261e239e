# Node exits with 14, before it runs anything, if it cannot use the snapshot: as on another kind of CPU than built it.
# The checksum would take a tenth of the start, for a file that is as read-only as Node itself.
node --no-verify-snapshot-checksum --snapshot-blob /.agentbox/helper/heap.blob
status=$?
[ "$status" = 14 ] || exit "$status"
exec node /.agentbox/helper/main.js
