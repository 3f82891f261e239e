# Static, since it also starts an operator's own image, whatever C library that has.
ARG PARENT
FROM ${PARENT}
COPY *.c *.h /usr/src/agentbox-init/
RUN gcc -std=gnu17 -D_GNU_SOURCE -D_FORTIFY_SOURCE=2 -O2 -Wall -Wextra -static -s \
      -o /.agentbox/tools/init /usr/src/agentbox-init/*.c
