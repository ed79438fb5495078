/* Preloaded, it makes any MXNet claim to be 3.0.0. */
int MXGetVersion(int *version) { *version = 30000; return 0; }
