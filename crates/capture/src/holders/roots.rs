//! Where a walk starts: modules, running frames and exceptions.

use super::heap::{Class, IS_EXCEPTION, Seen};
use super::references::{self, Reference};
use crate::python::Interpreter;
use crate::python::api::{Gil, Object, Raw};
use crate::python::frames::Frame;
use crate::python::object::{TextBuffer, field};
use gpuleak_recording::notes::HolderKind;
use std::ffi::CString;
use std::ptr::null_mut;
use std::rc::Rc;

/// Longer chains of exceptions are not followed.
const MAX_CONTEXTS: usize = 32;

fn file_of(frame: &Frame) -> String {
    let mut buffer: TextBuffer = [0; _];
    String::from_utf8_lossy(frame.file().encode(&mut buffer)).into_owned()
}

/// Whose code a file is.
#[derive(Clone, Default, PartialEq)]
pub enum Author {
    #[default]
    Program,
    /// Python's own library.
    Python,
    Package(Rc<str>),
}

impl Author {
    fn of_file(path: &str) -> Self {
        let inside = ["/site-packages/", "/dist-packages/"].iter().find_map(|folder| path.rsplit_once(folder));
        match inside.and_then(|(_, inside)| inside.split(['/', '.']).next()) {
            Some(package) => Self::Package(package.into()),
            None if ["/lib/python3", "/lib64/python3", "<frozen "].iter().any(|it| path.contains(it)) => Self::Python,
            None => Self::Program,
        }
    }

    pub fn of_frame(frame: &Frame) -> Self {
        Self::of_file(&file_of(frame))
    }

    fn of_module(gil: Gil, python: &Interpreter, name: &str, globals: Seen) -> Self {
        let file = globals.hold(gil).and_then(|it| Seen::of(&it.entry(c"__file__")?).text(python.layout));
        if name == "__main__" { Self::Program } else { file.map_or(Self::Python, |file| Self::of_file(&file)) }
    }

    pub fn of_class(gil: Gil, python: &Interpreter, class: Class) -> Option<Self> {
        let name = Seen::of(&class.dictionaries().next()?.hold(gil)?.entry(c"__module__")?).text(python.layout)?;
        let module = gil.loaded_module(&CString::new(&*name).ok()?)?;
        Some(Self::of_module(gil, python, &name, Seen::of(&module).module_dict()?))
    }
}

/// An object, and what to call it.
#[derive(Clone)]
pub struct Root {
    pub object: Seen,
    pub name: String,
    pub author: Author,
    pub kind: HolderKind,
    /// Set if it is a variable's value.
    pub reference: Option<Reference>,
    /// The thread whose running function has that variable.
    pub thread: Option<usize>,
}

impl Root {
    pub fn new(object: Seen, name: impl Into<String>, kind: HolderKind) -> Self {
        Self { object, name: name.into(), author: Author::Program, kind, reference: None, thread: None }
    }

    pub fn is_library(&self) -> bool {
        self.author != Author::Program
    }
}

/// A variable of a running function.
pub struct Local {
    slot: usize,
    name: String,
    author: Author,
    thread: usize,
}

impl Local {
    /// # Safety
    /// The GIL must be held, and the function must not have moved on since this was listed.
    pub unsafe fn root(&self) -> Option<Root> {
        // SAFETY: a running frame owns its locals.
        let root = Root::new(unsafe { references::in_slot(self.slot) }?, &self.name, HolderKind::Variable);
        let (reference, thread) = (Some(Reference::Slot(self.slot)), Some(self.thread));
        Some(Root { author: self.author.clone(), reference, thread, ..root })
    }
}

/// Each module's globals, `__main__` first.
pub fn modules(gil: Gil, python: &Interpreter) -> Vec<Root> {
    let describe = |(name, module): (Seen, Seen)| {
        let (name, globals) = (name.text(python.layout)?, module.module_dict()?);
        let author = Author::of_module(gil, python, &name, globals);
        Some(Root { author, ..Root::new(globals, if name == "__main__" { "" } else { &name }, HolderKind::Variable) })
    };
    let modules = gil.system(c"modules");
    let mut roots: Vec<_> =
        modules.iter().flat_map(|modules| Seen::of(modules).entries(gil)).filter_map(describe).collect();
    roots.sort_by_key(|root| !root.name.is_empty());
    roots
}

/// A frame's function, and the name and address of each local. `f_locals` is never read: it keeps objects alive.
pub fn locals(gil: Gil, python: &Interpreter, frame: &Frame) -> Option<(String, Vec<(String, usize)>)> {
    // The shim's code object is read-only, and asking for the names would write a cache into it.
    if frame.is_constructor_shim() {
        return None;
    }
    // SAFETY: the frame keeps its code object alive.
    let code = unsafe { gil.borrow(frame.code_address() as _) }?;
    let mut names = Vec::new();
    for group in [c"co_varnames", c"co_cellvars", c"co_freevars"] {
        for name in code.attribute(group)?.elements().filter_map(|name| Seen::of(&name).text(python.layout)) {
            // From 3.11, an argument that is also a cell has one slot.
            if python.layout.frame_in_object.is_none() || group != c"co_cellvars" || !names.contains(&name) {
                names.push(name);
            }
        }
    }
    let slot = |index: usize| frame.address() + python.layout.frame_locals + size_of::<usize>() * index;
    let mut buffer: TextBuffer = [0; _];
    let function = String::from_utf8_lossy(frame.function().encode(&mut buffer)).into_owned();
    Some((function, names.into_iter().enumerate().map(|(index, name)| (name, slot(index))).collect()))
}

/// The locals of every thread's frames, outermost first. With the GIL held, other threads' frames stand still.
pub fn running_locals(gil: Gil, python: &Interpreter) -> Vec<Local> {
    const INTERPRETER_IN_STATE: usize = 16;
    let Some(own_state) = Some((python.this_thread_state)()).filter(|&state| state != 0) else { return Vec::new() };
    // SAFETY: this interpreter's GIL is held. Other interpreters may have their own, so they are left alone.
    let states = unsafe {
        let first = (gil.api.PyInterpreterState_ThreadHead)(field(own_state, INTERPRETER_IN_STATE));
        let next = |&state: &Raw| Some((gil.api.PyThreadState_Next)(state)).filter(|next| !next.is_null());
        std::iter::successors(Some(first), next).collect::<Vec<_>>()
    };
    // Without a script, `<string>` is the program's own text, from `python -c`.
    let has_script = gil
        .loaded_module(c"__main__")
        .and_then(|it| Seen::of(&it).module_dict()?.hold(gil)?.entry(c"__file__"))
        .is_some();
    let is_generated = |file: &str| file.starts_with("<eval_with_key") || file == "<string>" && has_script;
    let mut roots = Vec::new();
    for thread in states.into_iter().map(|state| state as usize) {
        // SAFETY: the GIL is held, and nothing here gives it up.
        let frames: Vec<_> = unsafe { python.frames_of(thread) }.collect();
        for (depth, frame) in frames.iter().enumerate() {
            // Generated code is its caller's, or else a compiled graph's arguments would pass for the program's variables.
            let mut files = frames[depth..].iter().map(file_of);
            let author = files.find(|file| !is_generated(file)).map_or(Author::Program, |file| Author::of_file(&file));
            let Some((function, locals)) = locals(gil, python, frame) else { continue };
            let local =
                |(name, slot)| Local { slot, name: format!("{function}() -> {name}"), author: author.clone(), thread };
            roots.extend(locals.into_iter().map(local));
        }
    }
    roots.reverse();
    roots
}

/// The exception being handled and the last uncaught one. Each is kept alive by the interpreter.
pub fn exceptions(gil: Gil, is_interactive: bool) -> Vec<Root> {
    let mut info = [null_mut(); 3];
    // SAFETY: the GIL is held, and the results are new references.
    let [_, handled, _] = unsafe {
        (gil.api.PyErr_GetExcInfo)(&mut info[0], &mut info[1], &mut info[2]);
        info.map(|object| gil.own(object))
    };
    // Outside an interactive session, an uncaught exception ends the program, so it keeps no memory from later work.
    let (last, kind) = if is_interactive {
        ("sys.last_value", HolderKind::LastTraceback)
    } else {
        ("an earlier exception", HolderKind::Variable)
    };
    let named =
        [(handled, "the exception being handled", HolderKind::Variable), (gil.system(c"last_value"), last, kind)];
    let root = |(exception, name, kind): (Option<Object>, &str, HolderKind)| {
        Some(Root::new(Seen::of(&exception?), name, kind))
    };
    named.into_iter().filter_map(root).filter(|root| root.object.class().is(IS_EXCEPTION)).collect()
}

/// The import errors among objects that are alive though no variable leads to them. PyTorch keeps one if NumPy is
/// missing. Any other exception there could be the failure itself, on its way up another thread's stack.
pub fn native_import_errors(unreached: &[Seen]) -> impl Iterator<Item = Root> {
    let is_wanted = |class: Class| class.is(IS_EXCEPTION) && class.ancestor(|name| name == "ImportError").is_some();
    let errors = unreached.iter().filter(move |object| is_wanted(object.class()));
    errors.map(|&error| Root::new(error, "an ImportError in native code", HolderKind::Variable))
}

/// The traceback of the latest failure, whose frames were still at work when it happened. Older tracebacks are dead
/// weight. If an out-of-memory error was wrapped in another exception, it is the one meant.
pub fn latest_traceback(gil: Gil, exception: Seen) -> Option<Seen> {
    // SAFETY: the GIL is held, these are exceptions, and each keeps its context and traceback alive.
    unsafe {
        let context = |exception: &Seen| {
            gil.own((gil.api.PyException_GetContext)(exception.address() as _)).map(|next| Seen::of(&next))
        };
        let chain = std::iter::successors(Some(exception), context).take(MAX_CONTEXTS);
        let mut chain = chain.take_while(|link| link.class().is(IS_EXCEPTION));
        let failure = chain
            .find(|link| ["OutOfMemory", "ResourceExhausted"].iter().any(|part| link.class().name().contains(part)));
        gil.own((gil.api.PyException_GetTraceback)(failure.unwrap_or(exception).address() as _))
            .map(|traceback| Seen::of(&traceback))
    }
}
