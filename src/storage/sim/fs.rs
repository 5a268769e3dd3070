//! The fake file system: its tree, its space, and the faults that a test plans.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;

use super::content::{Content, Stamp};
use super::file::{FakeFile, READ_AHEAD};
use super::names::{Inode, Names};
use crate::runtime::{Access, BLOCK, File, FileSystem, Space};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The process gets no further: this call and all later ones do nothing.
    Crash,
    /// This one call fails.
    Error,
    /// The first flush from this call on fails.
    FlushError,
    /// Likewise, and it says that there is no space, as a thinly provisioned device does.
    FlushFull,
}

#[derive(Clone)]
pub struct FakeFs(Arc<Mutex<State>>);

pub(super) struct State {
    rng: Rng,
    pub files: Vec<Content>,
    openers: BTreeMap<usize, Arc<()>>,
    /// The first is the root.
    dirs: Vec<Names>,
    capacity: u64,
    calls: u64,
    flushes: u64,
    /// A fault, and the number of the call that it hits.
    planned: Option<(Fault, u64)>,
    struck: Option<Fault>,
}

impl FakeFs {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            rng: Rng::with_seed(seed),
            files: Vec::new(),
            openers: BTreeMap::new(),
            dirs: vec![Names::default()],
            capacity: u64::MAX,
            calls: 0,
            flushes: 0,
            planned: None,
            struck: None,
        })))
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// Counts a call, which may be the one to fail.
    pub(super) fn call(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        state.count(false)?;
        Ok(state)
    }

    /// Lets `calls` more calls pass before `fault`.
    pub fn plan(&self, fault: Fault, calls: u64) {
        let mut state = self.state();
        state.planned = Some((fault, state.calls + calls));
    }

    /// The fault that has hit the running process.
    pub fn struck(&self) -> Option<Fault> {
        self.state().struck
    }

    pub fn calls(&self) -> u64 {
        self.state().calls
    }

    /// Of files, directories and everything; writes that flush themselves count too.
    pub fn flushes(&self) -> u64 {
        self.state().flushes
    }

    pub fn set_capacity(&self, bytes: u64) {
        self.state().capacity = bytes;
    }

    /// Somebody else takes all that is free.
    pub fn fill(&self) {
        let mut state = self.state();
        state.capacity = state.used(Inode::Dir(0));
    }

    /// Ends the process. What it wrote stays readable, and no more durable than it was.
    pub fn kill(&self) {
        let state = &mut *self.state();
        (state.planned, state.struck) = (None, None);
        for file in &mut state.files {
            file.kill(&mut state.rng);
        }
    }

    pub fn lose_power(&self) {
        let state = &mut *self.state();
        (state.planned, state.struck) = (None, None);
        for file in &mut state.files {
            file.lose_power(&mut state.rng);
        }
        for dir in &mut state.dirs {
            dir.lose_power(&mut state.rng);
        }
    }

    pub fn bytes(&self, path: &Path) -> Vec<u8> {
        let state = self.state();
        state.files[state.file(path).unwrap()].visible.clone()
    }

    /// Returns a way to ask for a file's size that outlasts its name, and does not open it.
    pub fn watch_size(&self, path: &Path) -> impl Fn() -> usize + use<> {
        let (fs, file) = (self.clone(), self.state().file(path).unwrap());
        move || fs.state().files[file].visible.len()
    }

    /// Changes a file for good, as a bad disk or an operator does.
    pub fn damage(&self, path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.bytes(path);
        change(&mut bytes);
        let mut state = self.state();
        let file = state.file(path).unwrap();
        state.files[file] = Content::stored(bytes);
    }
}

impl State {
    pub fn count(&mut self, flush: bool) -> io::Result<()> {
        self.calls += 1;
        self.flushes += u64::from(flush);
        let due = |&mut (fault, call): &mut (Fault, u64)| {
            self.calls > call && (flush || matches!(fault, Fault::Crash | Fault::Error))
        };
        let fault = self.planned.take_if(due).map(|(fault, _)| fault);
        self.struck = fault.or(self.struck);
        if fault == Some(Fault::FlushFull) {
            return Err(ErrorKind::StorageFull.into());
        } else if fault.is_some() || self.crashed() {
            return Err(io::Error::other("a planned fault"));
        }
        Ok(())
    }

    fn crashed(&self) -> bool {
        self.struck == Some(Fault::Crash)
    }

    pub fn flush_file(&mut self, file: usize, submitted: Stamp) -> io::Result<()> {
        let outcome = self.count(true);
        match outcome {
            Ok(()) => self.files[file].flush(submitted),
            Err(_) if self.crashed() => {}
            Err(_) => self.files[file].fail_flush(),
        }
        outcome
    }

    /// Fails unless `file` has room to reach `size`.
    pub fn make_room(&self, file: usize, size: usize) -> io::Result<()> {
        let growth = size.saturating_sub(self.files[file].visible.len().next_multiple_of(BLOCK));
        if growth > 0 && growth as u64 > self.free() {
            return Err(ErrorKind::StorageFull.into());
        }
        Ok(())
    }

    pub fn has_name(&self, file: usize) -> bool {
        let mut entries = self.dirs.iter().flat_map(|dir| dir.visible.values());
        entries.any(|entry| matches!(entry, Inode::File(named) if *named == file))
    }

    fn free(&self) -> u64 {
        match self.capacity {
            u64::MAX => u64::MAX,
            capacity => capacity.saturating_sub(self.used(Inode::Dir(0))),
        }
    }

    fn used(&self, inode: Inode) -> u64 {
        match inode {
            Inode::File(file) => self.files[file].visible.len().next_multiple_of(BLOCK) as u64,
            Inode::Dir(dir) => {
                let entries = self.dirs[dir].visible.values();
                BLOCK as u64 + entries.map(|&entry| self.used(entry)).sum::<u64>()
            }
        }
    }

    fn find(&self, path: &Path) -> io::Result<Inode> {
        if path.parent().is_none() {
            return Ok(Inode::Dir(0));
        }
        let (dir, name) = self.place(path)?;
        let found = self.dirs[dir].visible.get(&name).copied();
        found.ok_or(ErrorKind::NotFound.into())
    }

    fn place(&self, path: &Path) -> io::Result<(usize, String)> {
        let name = path.file_name().unwrap().to_str().unwrap();
        Ok((self.dir(path.parent().unwrap())?, name.into()))
    }

    fn dir(&self, path: &Path) -> io::Result<usize> {
        match self.find(path)? {
            Inode::Dir(dir) => Ok(dir),
            Inode::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    fn file(&self, path: &Path) -> io::Result<usize> {
        match self.find(path)? {
            Inode::File(file) => Ok(file),
            Inode::Dir(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    fn link(&mut self, path: &Path, inode: Option<Inode>) -> io::Result<()> {
        let (dir, name) = self.place(path)?;
        self.dirs[dir].change(vec![(name, inode)]);
        Ok(())
    }
}

impl FileSystem for FakeFs {
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        let mut state = self.call()?;
        if matches!(access, Access::Write | Access::WriteDirect) && state.find(path).is_err() {
            let new = Inode::File(state.files.len());
            state.link(path, Some(new))?;
            state.files.push(Content::default());
        }
        let file = state.file(path)?;
        Ok(Arc::new(FakeFile {
            fs: self.clone(),
            file,
            openers: state.openers.entry(file).or_default().clone(),
            access,
        }))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        let mut state = self.call()?;
        if state.find(path).is_err() {
            if state.free() < BLOCK as u64 {
                return Err(ErrorKind::StorageFull.into());
            }
            let new = Inode::Dir(state.dirs.len());
            state.link(path, Some(new))?;
            state.dirs.push(Names::default());
        }
        Ok(())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let mut state = self.call()?;
        let entries = &state.dirs[state.dir(dir)?].visible;
        let mut names: Vec<String> = entries.keys().cloned().collect();
        state.rng.shuffle(&mut names);
        Ok(names)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        assert_eq!(from.parent(), to.parent());
        let mut state = self.call()?;
        let inode = state.find(from)?;
        let ((dir, from), (_, to)) = (state.place(from)?, state.place(to)?);
        state.dirs[dir].change(vec![(from, None), (to, Some(inode))]);
        Ok(())
    }

    fn exchange(&self, one: &Path, other: &Path) -> io::Result<()> {
        assert_eq!(one.parent(), other.parent());
        let mut state = self.call()?;
        let (first, second) = (state.find(one)?, state.find(other)?);
        let ((dir, one), (_, other)) = (state.place(one)?, state.place(other)?);
        state.dirs[dir].change(vec![(one, Some(second)), (other, Some(first))]);
        Ok(())
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        let mut state = self.call()?;
        state.file(path)?;
        state.link(path, None)
    }

    fn remove_dir_all(&self, path: &Path) -> io::Result<()> {
        for name in self.list(path)? {
            self.remove_file(&path.join(name))?;
        }
        self.call()?.link(path, None)
    }

    fn flush_dir(&self, path: &Path) -> io::Result<()> {
        let mut state = self.state();
        state.count(true)?;
        let dir = state.dir(path)?;
        state.dirs[dir].flush();
        Ok(())
    }

    fn flush_all(&self) -> io::Result<()> {
        let mut state = self.state();
        state.count(true)?;
        for file in &mut state.files {
            file.flush(Stamp::MAX);
        }
        state.dirs.iter_mut().for_each(Names::flush);
        Ok(())
    }

    fn space(&self) -> io::Result<Space> {
        let state = self.call()?;
        Ok(Space {
            total: state.capacity,
            free: state.free(),
        })
    }

    fn read_ahead(&self) -> u64 {
        READ_AHEAD as u64
    }
}
