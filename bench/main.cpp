#include "psbench/bench/cli/command.h"

int main(int argc, char** argv) { return psbench::bench::main_command({argv, argv + argc}); }
