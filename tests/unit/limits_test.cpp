#include "psbench/bench/machine/limits.h"

#include "described_root.h"

namespace psbench::bench {
namespace {

class Limits : public DescribedRoot {
 protected:
  void SetUp() override { write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 8000 kB\n"); }
};

TEST_F(Limits, WithoutACgroupAreTheMachines) {
  EXPECT_EQ(available_memory(root_), 8000 * 1024);
  EXPECT_FALSE(cpu_quota(root_));
}

TEST_F(Limits, OfAnAncestorApplyInCgroupV2) {
  write("proc/self/cgroup", "0::/jobs/7\n");
  write("sys/fs/cgroup/jobs/7/memory.max", "max\n");
  write("sys/fs/cgroup/jobs/7/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/jobs/memory.max", "5000\n");
  write("sys/fs/cgroup/jobs/memory.current", "3000\n");
  write("sys/fs/cgroup/jobs/memory.stat", "anon 2000\ninactive_file 1000\n");
  write("sys/fs/cgroup/jobs/cpu.max", "150000 100000\n");
  EXPECT_EQ(available_memory(root_), 3000);
  EXPECT_EQ(cpu_quota(root_), 1.5);
}

TEST_F(Limits, AreFoundInCgroupV1) {
  write("proc/self/cgroup", "4:memory:/a\n3:cpuset:/b\n2:cpu,cpuacct:/a\n");
  write("sys/fs/cgroup/memory/a/memory.limit_in_bytes", "5000\n");
  write("sys/fs/cgroup/memory/a/memory.usage_in_bytes", "1000\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu/a/cpu.cfs_quota_us", "50000\n");
  write("sys/fs/cgroup/cpu/a/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(available_memory(root_), 4000);
  EXPECT_EQ(cpu_quota(root_), 0.5);
}

}  // namespace
}  // namespace psbench::bench
