#!/bin/bash
# Process 1 of a guest of `scripts/vm kernels`. /suite has the test command, a word on each line.
set -eu
export PATH=/usr/bin:/usr/sbin:/bin:/sbin
trap 'sleep 0.2; echo b >/proc/sysrq-trigger' EXIT
mapfile -t suite </suite

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts /dev/shm
mount -t devpts -o ptmxmode=666 devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
ln -s /proc/self/fd /dev/fd
find /modules -path "*/$(uname -r)/*" -type f -exec insmod {} \;
chmod 666 /dev/fuse
ip link set lo up

# What the packages' own scripts would have done.
printf '%s\n' root:x:0:0::/root:/bin/bash tester:x:1000:1000::/tmp:/bin/bash >/etc/passwd
printf '%s\n' root:x:0: tester:x:1000: >/etc/group
echo 127.0.0.1 localhost >/etc/hosts
cp /usr/share/libc-bin/nsswitch.conf /etc
chmod 1777 /tmp
chmod 755 /root
ldconfig
python3 -c 'import contextlib, ctypes, json, pathlib, platform, socket, subprocess'
# Otherwise each test has to copy the executables.
echo 0 >/proc/sys/fs/protected_hardlinks

# The tests get a cgroup in which they can make others, as a user's systemd does.
cd /sys/fs/cgroup
mkdir -p tester/tests
for parent in . tester; do echo +memory +pids >$parent/cgroup.subtree_control; done
chown -R tester tester
echo $$ >tester/tests/cgroup.procs
cd /

as_tester() { LNK_TEST_EMULATED=1 setpriv --reuid tester --regid tester --clear-groups "$@" --color never; }

echo "== Linux $(uname -rm), with Yama's ptrace_scope at 1"
echo 1 >/proc/sys/kernel/yama/ptrace_scope
as_tester "${suite[@]}" --test-threads 1
echo "== The same, with ptrace_scope at 2"
echo 2 >/proc/sys/kernel/yama/ptrace_scope
as_tester "${suite[0]}" --ignored vm::yama
echo "The guest passed."
