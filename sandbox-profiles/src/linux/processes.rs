//! What `/proc` says of a process and its descendants.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;

use crate::process::{Memory, Process};

/// `root` and its descendants, each before its children.
pub fn processes_under(root: u32) -> Vec<Process> {
    let family = Family::read();
    let (mut found, mut seen, mut unvisited) = (Vec::new(), HashSet::new(), vec![root]);
    while let Some(id) = unvisited.pop() {
        // One whose parent has just ended can be listed twice.
        if seen.insert(id) {
            found.extend(process(id));
            unvisited.extend(family.children(id));
        }
    }
    found
}

pub(super) enum Family {
    Listed,
    /// Each process's children, on a kernel that is built without lists of them.
    Searched(HashMap<u32, Vec<u32>>),
}

impl Family {
    pub fn read() -> Self {
        match Path::new("/proc/thread-self/children").exists() {
            true => Self::Listed,
            false => Self::search(),
        }
    }

    fn search() -> Self {
        let mut children = HashMap::<_, Vec<_>>::new();
        for id in numbers_in("/proc") {
            if let Some(parent) = read(id, "status").and_then(|text| number(&text, "PPid")) {
                children.entry(parent).or_default().push(id);
            }
        }
        Self::Searched(children)
    }

    pub fn children(&self, id: u32) -> Vec<u32> {
        match self {
            Self::Listed => {
                let threads = numbers_in(&format!("/proc/{id}/task"));
                let lists = threads.filter_map(|it| read(id, &format!("task/{it}/children")));
                let lists = String::from_iter(lists);
                Vec::from_iter(lists.split_whitespace().filter_map(|it| it.parse().ok()))
            }
            Self::Searched(children) => children.get(&id).cloned().unwrap_or_default(),
        }
    }
}

fn process(id: u32) -> Option<Process> {
    let status = read(id, "status")?;
    let status = if field(&status, "State")?.starts_with('Z') {
        // Its first thread has ended. If another runs on, that has the memory.
        let thread = numbers_in(&format!("/proc/{id}/task")).find(|&thread| thread != id)?;
        read(id, &format!("task/{thread}/status"))?
    } else {
        status
    };
    let bytes = |name| bytes(&status, name).unwrap_or(0);
    Some(Process {
        id,
        parent: number(&status, "PPid")?,
        group: number(&status, "NSpgid")?,
        name: field(&status, "Name")?.into(),
        memory: Memory {
            private: bytes("RssAnon") + bytes("VmSwap"),
            shared: bytes("RssShmem"),
        },
    })
}

/// With each page divided among the processes that have it, as after a `fork`. This is slow.
pub(crate) fn proportional_memory(id: u32) -> Option<Memory> {
    let summary = read(id, "smaps_rollup")?;
    Some(Memory {
        private: bytes(&summary, "Pss_Anon")? + bytes(&summary, "SwapPss")?,
        shared: bytes(&summary, "Pss_Shmem")?,
    })
}

/// By the process, and by the children that it has waited for.
pub(crate) fn bytes_written(id: u32) -> Option<u64> {
    number(&read(id, "io")?, "wchar")
}

/// Has the kernel end this process before others when it is out of memory.
pub(crate) fn make_expendable(id: u32) {
    // It may have ended.
    let _ = fs::write(format!("/proc/{id}/oom_score_adj"), "1000");
}

pub(super) fn process_of_thread(thread: u32) -> Option<u32> {
    number(&read(thread, "status")?, "Tgid")
}

/// A process's name need not be UTF-8.
fn read(id: u32, file: &str) -> Option<String> {
    let bytes = fs::read(format!("/proc/{id}/{file}")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}

fn numbers_in(folder: &str) -> impl Iterator<Item = u32> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The kernel escapes a line break in a name, so a name cannot forge a field.
fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut lines = text.lines();
    let value = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    Some(value.trim())
}

fn number<T: std::str::FromStr>(text: &str, name: &str) -> Option<T> {
    field(text, name)?.split_whitespace().next()?.parse().ok()
}

fn bytes(text: &str, name: &str) -> Option<u64> {
    number::<u64>(text, name).map(|kibibytes| kibibytes * 1024)
}

#[cfg(test)]
mod tests {
    use std::process::{self, Command, Stdio};

    use super::*;

    #[test]
    fn a_child_is_found_with_or_without_the_kernels_lists() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let found = [Family::read(), Family::search()].map(|it| it.children(process::id()));
        let tree = processes_under(process::id());
        child.wait().unwrap();

        assert_eq!(found, [[child.id()]; 2]);
        assert_eq!((tree[1].id, tree[1].parent), (child.id(), process::id()));
        assert!(tree[0].memory.private > 0);
    }
}
