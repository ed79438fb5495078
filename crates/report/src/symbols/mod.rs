//! From recorded stacks to named frames, and from those to the line that is to blame.

mod debug_files;
mod native;
mod origins;
mod size_budget;
mod source;
mod tags;

use crate::model::{CodeOrigin, Frame, Place, Stack, Tags};
use crate::source::Code;
use foldhash::{HashMap, HashMapExt};
use gpuleak_recording::RecordId;
use gpuleak_recording::notes::{CrashFrame, Module, Name, NamedAddress, Note};
use gpuleak_recording::read::{Recording, Site};
use gpuleak_recording::write::NativeFrame;
use origins::Origins;
pub(crate) use origins::inside_packages;
use size_budget::{LEAST_FRAME_BYTES, SizeBudget, written_bytes};
use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

pub use native::Symbolizer;
pub use source::Sources;

/// A stack, and the lines in it that matter.
#[derive(Clone, Debug, Default)]
pub struct Located {
    /// Native frames, then Python's.
    pub stack: Stack,
    /// The blamed line.
    pub place: Arc<Place>,
    /// The innermost line of a library between that line and the framework.
    pub via: Option<Arc<Place>>,
}

/// Everything about a recording that needs the program's binaries or source files to find out.
pub struct Names {
    /// One for each site.
    pub sites: Vec<Located>,
    /// Native frames, then Python's.
    pub crash_stack: Stack,
    /// The files of the user's own frames.
    pub(crate) code: Code,
    /// What could not be named or quoted.
    pub blind_spots: Vec<String>,
}

/// Names the stacks of one recording.
pub struct Namer<'a> {
    recording: &'a Recording,
    symbolizer: &'a mut Symbolizer,
    origins: Origins,
    sources: source::Sources,
    size_budget: SizeBudget,
    /// Each named Python frame, with its [`written_bytes`].
    python_frames: HashMap<RecordId, (Option<Arc<Frame>>, usize)>,
    /// The frames at each native address, with their [`written_bytes`] and whether the address is the interpreter's.
    native_frames: HashMap<NativeFrame, (Stack, usize, bool)>,
    /// Keyed by the frame's address in memory. The frame is kept alive so that the address is not reused.
    places: HashMap<usize, (Arc<Frame>, Arc<Place>)>,
    unnamed_modules: BTreeSet<String>,
    /// What the symbolizer has answered.
    names: Vec<NamedAddress>,
}

/// Resolves `.` and `..` without asking the file system, which may be another machine's.
fn normalized(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        if component != Component::ParentDir || !normal.pop() {
            normal.push(component);
        }
    }
    normal
}

impl<'a> Namer<'a> {
    /// `own` adds to the packages and folders that count as the user's.
    pub fn new(recording: &'a Recording, symbolizer: &'a mut Symbolizer, own: &[String]) -> Self {
        Self {
            recording,
            symbolizer,
            origins: Origins::new(recording, own),
            sources: source::Sources::of(recording, own),
            size_budget: SizeBudget::default(),
            python_frames: HashMap::new(),
            native_frames: HashMap::new(),
            places: HashMap::new(),
            unnamed_modules: BTreeSet::new(),
            names: Vec::new(),
        }
    }

    /// A source file's name for the report, and its absolute path. Programs change directory, so relative names are
    /// taken from where the process started.
    fn source_file(&self, name: &str) -> (Option<String>, Option<PathBuf>) {
        if name.starts_with('<') {
            return (Some(name.into()), None);
        }
        let folder = Path::new(&self.recording.process.folder);
        let path = normalized(&folder.join(name));
        let shown = path.strip_prefix(folder).ok().filter(|_| folder.parent().is_some()).unwrap_or(&path);
        (Some(shown.to_string_lossy().into_owned()), Some(path))
    }

    fn python_frame(&self, file: &str, function: &str, line: u32) -> Arc<Frame> {
        let cell = self.recording.notes.cells.get(file);
        let (shown, path) =
            cell.map_or_else(|| self.source_file(file), |cell| (Some(cell.title.clone()), Some(file.into())));
        Arc::new(tags::added_to(Frame {
            origin: self.origins.of_python(path.as_deref().and_then(Path::to_str).unwrap_or(file)),
            file: shown,
            path,
            line: (line != 0).then_some(line),
            function: Some(function.into()),
            ..Frame::default()
        }))
    }

    fn python_stack(&mut self, id: RecordId, stack: &mut Stack) {
        for id in self.recording.python_stack(id) {
            let (frame, bytes) = match self.python_frames.get(&id) {
                Some(known) => known,
                None if !self.size_budget.admits_new_frame() => break,
                None => {
                    let stored = self.recording.python_frame(id);
                    let frame = stored.map(|frame| self.python_frame(&frame.file, &frame.function, frame.line));
                    let bytes = frame.as_deref().map_or(LEAST_FRAME_BYTES, written_bytes);
                    self.size_budget.count_new_frame(bytes);
                    self.python_frames.entry(id).or_insert((frame, bytes))
                }
            };
            if !self.size_budget.take(*bytes) {
                break;
            }
            stack.extend(frame.clone());
        }
    }

    /// The frames at one address: the function, after any that are inlined into it.
    fn native_frames(&mut self, module: &Module, offset: u64) -> Stack {
        let path = normalized(&Path::new(&self.recording.process.folder).join(&*module.path));
        let stored = self.recording.notes.names.get(&(module.path.to_string(), offset)).cloned();
        let found = stored.map_or_else(|| self.symbolizer.names_at(&path, module, offset), Ok);
        self.names.extend(found.clone().map(|names| NamedAddress { module: module.path.to_string(), offset, names }));
        let mut names = found.unwrap_or_else(|reason| {
            self.unnamed_modules.insert(format!("{} ({reason})", path.display()));
            Vec::new()
        });
        if names.is_empty() {
            names.push(Name::default());
        }
        let (outermost, module) = (names.len() - 1, path.to_string_lossy());
        let frame = |(index, name): (usize, Name)| {
            let (file, path) = name.file.map_or((None, None), |file| self.source_file(&file));
            Arc::new(tags::added_to(Frame {
                origin: self.origins.of_native(
                    &module,
                    path.as_deref().and_then(Path::to_str),
                    name.function.as_deref(),
                ),
                file,
                path,
                line: name.line,
                function: name.function,
                module: Some(module.to_string()),
                offset: Some(offset),
                inlined: index < outermost,
                tags: Tags::default(),
            }))
        };
        names.into_iter().enumerate().map(frame).collect()
    }

    /// Native frames, as far as the interpreter if Python's own frames will follow.
    fn native_stack(&mut self, id: RecordId, has_python: bool, stack: &mut Stack) {
        let recording = self.recording;
        for frame in recording.native_stack(id) {
            let (frames, bytes, is_interpreter) = match self.native_frames.get(&frame) {
                Some(known) => known,
                None if !self.size_budget.admits_new_frame() => break,
                None => {
                    let Some(module) = recording.modules.get(&frame.module) else {
                        if self.size_budget.take(LEAST_FRAME_BYTES) { continue } else { break }
                    };
                    // Checked before naming, since the interpreter's debug information is slow to read.
                    if has_python && origins::is_interpreter(&module.path) {
                        break;
                    }
                    let frames = self.native_frames(module, frame.offset);
                    let is_interpreter = frames.iter().any(|frame| frame.origin == CodeOrigin::Interpreter);
                    let bytes = frames.iter().map(|frame| written_bytes(frame)).sum();
                    self.size_budget.count_new_frame(bytes);
                    self.native_frames.entry(frame).or_insert((frames, bytes, is_interpreter))
                }
            };
            if has_python && *is_interpreter || !self.size_budget.take(*bytes) {
                break;
            }
            stack.extend_from_slice(frames);
        }
    }

    /// A site's stack and blamed line.
    fn locate(&mut self, site: &Site) -> Located {
        let (origin, mut stack) = (site.origin, Stack::with_capacity(32));
        self.size_budget.begin_stack();
        // An array's site is its Python stack; the native one is only that of the first array.
        if !(site.kind.is_array() && origin.python.is_some()) {
            self.native_stack(origin.native, origin.python.is_some(), &mut stack);
        }
        self.python_stack(origin.python, &mut stack);
        self.python_stack(origin.carried, &mut stack);
        let blamed = crate::model::blamed(&stack);
        let via = blamed.and_then(|blamed| stack[..blamed].iter().find(|frame| frame.origin == CodeOrigin::Library));
        let via = via.map(|frame| self.place_of(frame));
        let none = || Arc::new(Place { is_before_attaching: site.kind.is_older, ..Place::default() });
        Located { place: blamed.map_or_else(none, |index| self.place_of(&stack[index])), via, stack }
    }

    fn place_of(&mut self, frame: &Arc<Frame>) -> Arc<Place> {
        let sources = &mut self.sources;
        let mut place = || Place {
            file: frame.file.clone(),
            line: frame.line,
            function: frame.function.clone(),
            address: frame.address().filter(|_| frame.line.is_none()),
            source: frame.path.as_deref().zip(frame.line).and_then(|(path, line)| sources.quote(path, line)),
            is_before_attaching: false,
        };
        self.places.entry(Arc::as_ptr(frame) as usize).or_insert_with(|| (frame.clone(), Arc::new(place()))).1.clone()
    }

    /// The crashing thread's stack: native frames, then Python's.
    fn crash_stack(&mut self) -> Stack {
        let (mut native, mut python) = (Stack::new(), Stack::new());
        for frame in &self.recording.crash {
            match frame {
                CrashFrame::Native { module, offset } => native.extend(self.native_frames(module, *offset)),
                CrashFrame::Python { file, function, line } => python.push(self.python_frame(file, function, *line)),
            }
        }
        let is_evaluator = |frame: &Arc<Frame>| frame.function.as_ref().is_some_and(|name| name.contains("PyEval_"));
        if !python.is_empty() {
            native.truncate(native.iter().position(is_evaluator).unwrap_or(native.len()));
        }
        [native, python].concat()
    }

    /// Names every stack.
    pub fn into_names(mut self) -> Names {
        let sites = self.recording.sites.iter().map(|site| self.locate(site)).collect();
        let (crash_stack, blind_spots) = (self.crash_stack(), self.blind_spots().collect());
        let python = self.python_frames.values().filter_map(|(frame, _)| frame.as_ref());
        let frames = python.chain(self.native_frames.values().flat_map(|(frames, ..)| frames));
        let own: BTreeSet<_> =
            frames.filter(|it| it.origin == CodeOrigin::User).filter_map(|it| it.path.as_deref()).collect();
        Names { sites, crash_stack, blind_spots, code: self.sources.into_code(own.into_iter()) }
    }

    /// The note that lets a copy of the recording be named without the program's binaries.
    pub fn into_note(mut self) -> Note {
        self.recording.sites.iter().for_each(|site| drop(self.locate(site)));
        self.crash_stack();
        Note::Names(self.names)
    }

    /// What could not be named or quoted, in words.
    fn blind_spots(&self) -> impl Iterator<Item = String> {
        const LISTED: usize = 100;
        let list = |what: &str, names: &BTreeSet<String>| {
            let listed: Vec<_> = names.iter().take(LISTED).cloned().collect();
            let rest = if names.len() > LISTED { format!(" and {} more", names.len() - LISTED) } else { String::new() };
            (!names.is_empty()).then(|| format!("{what}: {}{rest}.", listed.join(", ")))
        };
        let withheld =
            "This recording is a copy or another user's, so private source is quoted only from folders named by --own";
        let cut = "The stacks are too many or too long to name them all; some lack frames. Totals are exact.";
        let spots = [
            list("Frames in these files have no names", &self.unnamed_modules),
            list("Source that was edited after the run began is not quoted", &self.sources.edited),
            list(withheld, &self.sources.withheld),
            self.size_budget.has_cut.then(|| cut.into()),
        ];
        spots.into_iter().flatten()
    }
}
