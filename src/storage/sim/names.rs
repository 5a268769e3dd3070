//! One directory's entries: what lookups see, what is durable, and the changes between.

use std::collections::BTreeMap;

use fastrand::Rng;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Inode {
    File(usize),
    Dir(usize),
}

/// Names that get an inode or lose theirs, all or none.
type Change = Vec<(String, Option<Inode>)>;

#[derive(Default)]
pub struct Names {
    pub visible: BTreeMap<String, Inode>,
    durable: BTreeMap<String, Inode>,
    unflushed: Vec<Change>,
}

fn apply(entries: &mut BTreeMap<String, Inode>, change: Change) {
    for (name, inode) in change {
        match inode {
            Some(inode) => entries.insert(name, inode),
            None => entries.remove(&name),
        };
    }
}

impl Names {
    pub fn change(&mut self, change: Change) {
        apply(&mut self.visible, change.clone());
        self.unflushed.push(change);
    }

    pub fn flush(&mut self) {
        for change in self.unflushed.drain(..) {
            apply(&mut self.durable, change);
        }
    }

    /// Any of the unflushed changes may survive, whatever their order.
    pub fn lose_power(&mut self, rng: &mut Rng) {
        self.unflushed.retain(|_| rng.bool());
        self.flush();
        self.visible = self.durable.clone();
    }
}
