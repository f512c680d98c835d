// What the parts of the fake CUPTI share.
#pragma once
#include "tests/fake_cuda/driver/settings.hpp"
#include "tests/fake_cuda/driver/tool.hpp"

#include <cupti.h>

namespace fake::cupti {

// Explains on standard error, and gives `result` back.
CUptiResult refused(const char *function, CUptiResult result, const char *reason);

// Starts listening to the driver, unless the settings describe a machine on which CUPTI cannot.
CUptiResult attach(const char *function);

// CUPTI's clock at a moment of the driver's.
uint64_t clock_at(uint64_t realtime_ns);

// Counts towards the jump that clock_step_ms asks for.
void count_timed_work();

// NULL if there is no such callback.
const char *api_name(CUpti_CallbackDomain domain, uint32_t callback_id);
constexpr uint32_t max_callback_id = 2048;

// callbacks.cpp
void report_call(ApiCall &call, CUpti_ApiCallbackSite site);
void report_node(CUpti_CallbackIdResource event, CUcontext context, CUpti_GraphData data);
// Tells the subscriber, and forgets it.
void report_fatal_error();

// activity.cpp
void record_call(const ApiCall &call);
std::shared_ptr<void> record_work(const WorkDescription &work, const WorkOrigin &origin);
void finish_work(void *ticket, uint64_t start_ns, uint64_t end_ns);
void record_function_loading(uint32_t correlation_id, uint64_t start_ns, uint64_t end_ns);

} // namespace fake::cupti
