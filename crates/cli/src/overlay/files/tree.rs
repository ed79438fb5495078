//! Maps each name whose content lies elsewhere to its place. An entry covers all names beneath it, as a mount does.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::ops::Bound;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Tree {
    /// `None` for a name that the program has removed.
    places: BTreeMap<PathBuf, Option<PathBuf>>,
    names: HashMap<PathBuf, PathBuf>,
}

/// `path` with `new` in the stead of its ancestor `old`.
pub fn rebased(path: &Path, old: &Path, new: &Path) -> PathBuf {
    new.components().chain(path.components().skip(old.components().count())).collect()
}

impl Tree {
    /// The entry for this very name.
    pub fn entry(&self, name: &Path) -> Option<Option<&Path>> {
        self.places.get(name).map(Option::as_deref)
    }

    pub fn place_of(&self, name: &Path) -> Option<PathBuf> {
        match name.ancestors().find_map(|ancestor| Some((ancestor, self.entry(ancestor)?))) {
            Some((ancestor, place)) => Some(rebased(name, ancestor, place?)),
            None => Some(name.into()),
        }
    }

    pub fn name_of(&self, place: &Path) -> PathBuf {
        let named = place.ancestors().find_map(|ancestor| Some(rebased(place, ancestor, self.names.get(ancestor)?)));
        named.unwrap_or_else(|| place.into())
    }

    pub fn put(&mut self, name: &Path, place: &Path) {
        self.forget(name);
        self.places.insert(name.into(), Some(place.into()));
        self.names.insert(place.into(), name.into());
    }

    pub fn hide(&mut self, name: &Path) {
        self.forget(name);
        self.places.insert(name.into(), None);
    }

    pub fn forget(&mut self, name: &Path) {
        if let Some(Some(place)) = self.places.remove(name) {
            self.names.remove(&place);
        }
    }

    /// Has `place` stand for a folder. A script that runs from a copy looks for its neighbours there.
    pub fn alias(&mut self, place: &Path, folder: &Path) {
        self.names.insert(place.into(), folder.into());
    }

    fn beneath(&self, folder: &Path) -> impl Iterator<Item = (&PathBuf, &Option<PathBuf>)> {
        let later = self.places.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        later.take_while(move |(name, _)| name.starts_with(folder))
    }

    /// Takes the entries beneath `from` along to `to`, or drops them.
    pub fn move_beneath(&mut self, from: &Path, to: Option<&Path>) {
        let entries: Vec<_> = self.beneath(from).map(|(name, place)| (name.clone(), place.clone())).collect();
        for (name, place) in entries {
            self.forget(&name);
            match (to.map(|to| rebased(&name, from, to)), place) {
                (Some(name), Some(place)) => self.put(&name, &place),
                (Some(name), None) => self.hide(&name),
                (None, _) => {}
            }
        }
    }

    /// The entries of a folder that lie elsewhere.
    pub fn children(&self, folder: &Path) -> impl Iterator<Item = (&OsStr, &Path)> {
        let direct = self.beneath(folder).filter(move |(name, _)| name.parent() == Some(folder));
        direct.filter_map(|(name, place)| Some((name.file_name()?, place.as_deref()?)))
    }

    /// Every name that lies elsewhere, and its place.
    pub fn moved(&self) -> impl Iterator<Item = (&Path, &Path)> {
        self.places.iter().filter_map(|(name, place)| Some((name.as_path(), place.as_deref()?)))
    }
}

#[cfg(test)]
mod tests {
    use super::{Path, Tree};

    #[test]
    fn a_renamed_folder_takes_its_changes_along() {
        let (mut tree, path) = (Tree::default(), Path::new);
        tree.put(path("/run/log"), path("/copies/1/log"));
        tree.hide(path("/run/lock"));
        tree.hide(path("/run.txt"));
        tree.move_beneath(path("/run"), Some(path("/old")));
        tree.hide(path("/run"));
        tree.put(path("/old"), path("/run"));

        let places = ["/old/a/b", "/old/log", "/old/lock", "/run/a", "/old.txt"].map(|it| tree.place_of(path(it)));
        let expected = [Some("/run/a/b"), Some("/copies/1/log"), None, None, Some("/old.txt")];
        assert_eq!(places, expected.map(|place| place.map(Into::into)));
        assert_eq!(tree.name_of(path("/run/a")), path("/old/a"));
        assert_eq!(tree.children(path("/old")).map(|(name, _)| name).collect::<Vec<_>>(), ["log"]);
    }
}
