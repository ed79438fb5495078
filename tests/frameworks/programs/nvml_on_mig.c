/* What PyTorch asks of NVML when it runs out of memory. Inside a MIG instance the list of processes is refused. */
enum { NO_PERMISSION = 4 };

int nvmlInit(void) { return 0; }
int nvmlDeviceGetHandleByPciBusId_v2(void) { return 0; }
int nvmlDeviceGetComputeRunningProcesses(void) { return NO_PERMISSION; }
int nvmlDeviceGetNvLinkRemoteDeviceType(void) { return NO_PERMISSION; }
int nvmlDeviceGetNvLinkRemotePciInfo_v2(void) { return NO_PERMISSION; }
int nvmlDeviceGetGpuFabricInfoV(void) { return NO_PERMISSION; }
int nvmlSystemGetCudaDriverVersion_v2(void) { return NO_PERMISSION; }
