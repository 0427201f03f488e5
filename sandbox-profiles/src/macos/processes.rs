//! What `libproc` says of a process and its descendants. One whose parent has ended is not found.

use std::mem;

use crate::process::{Memory, Process};

/// More than `kern.maxprocperuid` is by default.
const MOST_CHILDREN: usize = 16_384;

/// `root` and its descendants, each before its children.
pub fn processes_under(root: u32) -> Vec<Process> {
    let (mut found, mut unvisited) = (Vec::new(), vec![root]);
    while let Some(id) = unvisited.pop() {
        found.extend(process(id));
        unvisited.extend(children(id));
    }
    found
}

fn children(id: u32) -> Vec<u32> {
    let mut ids = vec![0_u32; MOST_CHILDREN];
    let size = size_of_val(ids.as_slice()) as libc::c_int;
    // SAFETY: `ids` has room for `size` bytes.
    unsafe { libc::proc_listchildpids(id.cast_signed(), ids.as_mut_ptr().cast(), size) };
    ids.retain(|&child| child != 0);
    ids
}

fn process(id: u32) -> Option<Process> {
    // SAFETY: it is plain data, for which zeros are valid.
    let mut about: libc::proc_bsdinfo = unsafe { mem::zeroed() };
    let (buffer, size) = ((&raw mut about).cast(), size_of_val(&about) as libc::c_int);
    // SAFETY: `about` has room for `size` bytes.
    let filled =
        unsafe { libc::proc_pidinfo(id.cast_signed(), libc::PROC_PIDTBSDINFO, 0, buffer, size) };
    let usage = usage(id).filter(|_| filled == size)?;
    let name = about.pbi_comm.map(i8::cast_unsigned);
    Some(Process {
        id,
        parent: about.pbi_ppid,
        group: about.pbi_pgid,
        name: String::from_utf8_lossy(name.split(|&byte| byte == 0).next()?).into(),
        memory: Memory {
            private: usage.ri_phys_footprint,
            shared: 0,
        },
    })
}

/// A footprint counts no page twice as it is.
pub(crate) fn proportional_memory(_: u32) -> Option<Memory> {
    None
}

pub(crate) fn bytes_written(id: u32) -> Option<u64> {
    usage(id).map(|usage| usage.ri_diskio_byteswritten)
}

/// macOS has no such setting for another process.
pub(crate) fn make_expendable(_: u32) {}

fn usage(id: u32) -> Option<libc::rusage_info_v2> {
    // SAFETY: it is plain data, for which zeros are valid.
    let mut usage: libc::rusage_info_v2 = unsafe { mem::zeroed() };
    let buffer = (&raw mut usage).cast();
    // SAFETY: the flavour is that of the struct which `buffer` points to.
    let result = unsafe { libc::proc_pid_rusage(id.cast_signed(), libc::RUSAGE_INFO_V2, buffer) };
    (result == 0).then_some(usage)
}
