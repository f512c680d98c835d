#!/bin/sh
# threads.sh PROGRAM [ARGS...]: runs a program that was built with ThreadSanitizer. Before GCC 14, that cannot start
# on a kernel with many random address bits, so those are turned off where it is allowed.
export TSAN_OPTIONS=halt_on_error=1
if setarch -R true 2>/dev/null; then
  set -- setarch -R "$@"
fi
# A race shows only if the threads happen to meet, so a program that is known to have one gets more tries.
for _ in $(seq "${TRIES:-1}"); do
  "$@" || exit
done
