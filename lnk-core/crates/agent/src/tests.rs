//! Tests of a whole agent's folder.

use std::fs;
use std::path::Path;

use crate::archive::pack::{self, Exported, Scope};
use crate::journal::Journal;
use crate::memory::Memory;
use crate::schedule::Records;
use crate::{Agent, Layout, Name, contract};

pub fn agent_in(root: &Path) -> Agent {
    let layout = Layout {
        root: root.into(),
        user_home: Default::default(),
        store: Default::default(),
        secrets: Default::default(),
        executable: Default::default(),
    };
    let name = Name::default_agent();
    let agent = Agent::named(&layout, &name);
    agent.create(&Name::default_harness(), None).unwrap();
    Agent::open(&layout, &name).unwrap()
}

#[tokio::test]
async fn a_folder_that_has_moved_is_not_made_again() {
    let root = tempfile::tempdir().unwrap();
    let agent = agent_in(root.path());
    let memory = Memory::open(&agent).await.unwrap();
    memory.add("before").unwrap();
    assert!(!agent.has_moved());

    fs::rename(agent.folder(), root.path().join("away")).unwrap();
    assert!(memory.add("after").is_err());
    assert!(Journal::open(&agent).is_err());
    assert!(Records::default().save(&agent).is_err());
    assert!(contract::load(&agent, None).is_err());
    assert!(!agent.folder().exists());

    fs::create_dir(agent.folder()).unwrap();
    assert!(agent.has_moved());
}

#[test]
fn an_export_names_what_it_leaves_out_and_why() {
    let root = tempfile::tempdir().unwrap();
    let agent = agent_in(root.path());
    fs::create_dir_all(agent.harness_home("fake")).unwrap();
    fs::write(agent.harnesses().join("notes.txt"), "mine").unwrap();
    fs::create_dir(agent.folder().join("Büro")).unwrap();

    let mut exported = Exported::default();
    pack::entries(&agent, Scope::Whole, &mut exported).unwrap();
    let mut omissions = exported.omissions();
    omissions.sort();
    assert_eq!(
        omissions,
        [
            "Büro, whose name is not ASCII; rename it, or move it into Home",
            "Harnesses/notes.txt, since an archive holds nothing of Harnesses",
        ]
    );
}
