#!/bin/sh
# threads.sh PROGRAM [ARGS...]: runs a program that was built with ThreadSanitizer. Before GCC 14, that cannot start
# on a kernel with many random address bits, so those are turned off where it is allowed.
export TSAN_OPTIONS=halt_on_error=1
if setarch -R true 2>/dev/null; then
  exec setarch -R "$@"
fi
exec "$@"
