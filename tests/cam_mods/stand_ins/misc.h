#define SPMD
