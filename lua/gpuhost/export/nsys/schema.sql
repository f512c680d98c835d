-- What `nsys stats` needs of an export of Nsight Systems, and what our importer reads of one.
CREATE TABLE export.StringIds (id INTEGER PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE export.ThreadNames (nameId INTEGER, priority INTEGER, globalTid INTEGER);
CREATE TABLE export.TARGET_INFO_GPU (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE export.TARGET_INFO_SESSION_START_TIME (utcEpochNs INTEGER);

CREATE TABLE export.NVTX_EVENTS (
  start INTEGER, end INTEGER, eventType INTEGER, rangeId INTEGER, category INTEGER, color INTEGER, text TEXT,
  globalTid INTEGER, endGlobalTid INTEGER, textId INTEGER, domainId INTEGER DEFAULT 0
);

CREATE TABLE export.CUPTI_ACTIVITY_KIND_RUNTIME (
  start INTEGER, end INTEGER, eventClass INTEGER, globalTid INTEGER, correlationId INTEGER, nameId INTEGER,
  returnValue INTEGER, callchainId INTEGER
);

CREATE TABLE export.CUPTI_ACTIVITY_KIND_KERNEL (
  start INTEGER, end INTEGER, deviceId INTEGER, contextId INTEGER DEFAULT 1, greenContextId INTEGER, streamId INTEGER,
  correlationId INTEGER, globalPid INTEGER, graphNodeId INTEGER, graphId INTEGER,
  demangledName INTEGER, shortName INTEGER, mangledName INTEGER, registersPerThread INTEGER,
  gridX INTEGER, gridY INTEGER, gridZ INTEGER, blockX INTEGER, blockY INTEGER, blockZ INTEGER,
  staticSharedMemory INTEGER, dynamicSharedMemory INTEGER
);

CREATE TABLE export.CUPTI_ACTIVITY_KIND_MEMCPY (
  start INTEGER, end INTEGER, deviceId INTEGER, contextId INTEGER DEFAULT 1, greenContextId INTEGER, streamId INTEGER,
  correlationId INTEGER, globalPid INTEGER, graphNodeId INTEGER,
  bytes INTEGER, copyKind INTEGER, srcKind INTEGER, dstKind INTEGER
);

CREATE TABLE export.CUPTI_ACTIVITY_KIND_MEMSET (
  start INTEGER, end INTEGER, deviceId INTEGER, contextId INTEGER DEFAULT 1, greenContextId INTEGER, streamId INTEGER,
  correlationId INTEGER, globalPid INTEGER, graphNodeId INTEGER, bytes INTEGER, value INTEGER, memKind INTEGER
);

CREATE TABLE export.PROFILER_OVERHEAD (start INTEGER, end INTEGER, globalTid INTEGER, nameId INTEGER);

-- The labels of copyKind, and of the kinds of memory, which a run does not know but cuda_gpu_trace asks for.
CREATE TABLE export.ENUM_CUDA_MEMCPY_OPER (id INTEGER PRIMARY KEY, label TEXT);
CREATE TABLE export.ENUM_CUDA_MEM_KIND (id INTEGER PRIMARY KEY, label TEXT);
