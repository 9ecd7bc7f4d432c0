// What tests may ask of the stand-in for the driver, beside the driver's own functions.
#pragma once

extern "C" {

/// The operations that have been queued on a stream of a device and have not run. They run only
/// when somebody waits for them.
int harness_pending(int device, void* stream);
/// How often the host has waited for a device.
int harness_waits();

/// From here on, work on that stream of device 0 goes into a graph, and whatever CUDA forbids
/// during a capture fails.
void harness_begin_capture(void* stream);
/// Returns the number of operations in the graph.
int harness_end_capture();
/// Queues the graph on the stream that it was captured from.
void harness_replay();

/// Shows each source that is compiled from now on to `watcher`, which may be null.
void harness_watch(void (*watcher)(const char* source));

/// Makes the driver's function of that name fail once.
void harness_break(const char* function);
}
