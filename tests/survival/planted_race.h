/* Put before one of the product's sources, this plants a race in it, which ThreadSanitizer must then find. */
#include <pthread.h>
#include <stdatomic.h>

#ifdef PLANT_NO_RELEASE
#define memory_order_release memory_order_relaxed
#else
#define pthread_mutex_lock(lock) ((void)(lock))
#define pthread_mutex_unlock(lock) ((void)(lock))
#endif
