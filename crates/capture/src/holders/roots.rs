//! Where a walk starts: modules, running frames and exceptions.

use super::heap::{IS_EXCEPTION, Seen};
use crate::python::Interpreter;
use crate::python::api::{Gil, Object, Raw};
use crate::python::frames::Frame;
use crate::python::object::{TextBuffer, field};
use gpuleak_recording::notes::HolderKind;
use std::ptr::null_mut;

/// Longer chains of exceptions are not followed.
const MAX_CONTEXTS: usize = 32;

/// An object, and what to call it.
pub struct Root {
    pub object: Seen,
    pub name: String,
    pub is_library: bool,
    pub kind: HolderKind,
}

fn is_library_file(path: &str) -> bool {
    ["/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3", "<frozen "]
        .iter()
        .any(|part| path.contains(part))
}

/// Each module's globals, `__main__` first.
pub fn modules(gil: Gil, python: &Interpreter) -> Vec<Root> {
    let describe = |(name, module): (Seen, Seen)| {
        let (name, globals) = (name.text(python.layout)?, module.module_dict()?);
        let is_main = name == "__main__";
        // SAFETY: the GIL is held, and the dictionary keeps its values alive.
        let file =
            unsafe { Seen::new((gil.api.PyDict_GetItemString)(globals.address() as _, c"__file__".as_ptr()) as usize) };
        let is_library =
            !is_main && file.and_then(|file| file.text(python.layout)).is_none_or(|file| is_library_file(&file));
        Some(Root {
            object: globals,
            name: if is_main { String::new() } else { name },
            is_library,
            kind: HolderKind::Variable,
        })
    };
    let modules = gil.system(c"modules");
    let mut roots: Vec<_> =
        modules.iter().flat_map(|modules| Seen::of(modules).entries(gil)).filter_map(describe).collect();
    roots.sort_by_key(|root| !root.name.is_empty());
    roots
}

/// A frame's function, and the name and raw value of each local. `f_locals` is never read: it keeps objects alive.
pub fn locals(gil: Gil, python: &Interpreter, frame: &Frame) -> Option<(String, Vec<(String, usize)>)> {
    const TAG_BITS: usize = 3;
    // Asking for the names writes a cache into the code object.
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
    // SAFETY: the frame has a slot for each of these names.
    let value =
        |index: usize| unsafe { field::<usize>(frame.address(), python.layout.frame_locals + 8 * index) } & !TAG_BITS;
    let mut buffer: TextBuffer = [0; _];
    let function = String::from_utf8_lossy(frame.function().encode(&mut buffer)).into_owned();
    Some((function, names.into_iter().enumerate().map(|(index, name)| (name, value(index))).collect()))
}

/// The locals of every thread's frames, outermost first. With the GIL held, other threads' frames stand still.
pub fn running_locals(gil: Gil, python: &Interpreter) -> Vec<Root> {
    const INTERPRETER_IN_STATE: usize = 16;
    let Some(own_state) = Some((python.this_thread_state)()).filter(|&state| state != 0) else { return Vec::new() };
    // SAFETY: this interpreter's GIL is held. Other interpreters may have their own, so they are left alone.
    let states = unsafe {
        let first = (gil.api.PyInterpreterState_ThreadHead)(field(own_state, INTERPRETER_IN_STATE));
        let next = |&state: &Raw| Some((gil.api.PyThreadState_Next)(state)).filter(|next| !next.is_null());
        std::iter::successors(Some(first), next).collect::<Vec<_>>()
    };
    let (mut roots, mut buffer): (_, TextBuffer) = (Vec::new(), [0; _]);
    // SAFETY: the GIL is held, and nothing here gives it up.
    for frame in states.into_iter().flat_map(|state| unsafe { python.frames_of(state as usize) }) {
        let is_library = is_library_file(&String::from_utf8_lossy(frame.file().encode(&mut buffer)));
        let Some((function, locals)) = locals(gil, python, &frame) else { continue };
        let root = |(name, value)| {
            // SAFETY: a running frame owns its locals.
            let object = unsafe { Seen::new(value) }?;
            Some(Root { object, name: format!("{function}() -> {name}"), is_library, kind: HolderKind::Variable })
        };
        roots.extend(locals.into_iter().filter_map(root));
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
    // A script has ended by then, so there the last exception keeps nothing from later work.
    let (last, kind) = if is_interactive {
        ("sys.last_value", HolderKind::LastTraceback)
    } else {
        ("an earlier exception", HolderKind::Variable)
    };
    let named =
        [(handled, "the exception being handled", HolderKind::Variable), (gil.system(c"last_value"), last, kind)];
    let root = |(exception, name, kind): (Option<Object>, &str, HolderKind)| {
        Some(Root { object: Seen::of(&exception?), name: name.into(), is_library: false, kind })
    };
    named.into_iter().filter_map(root).filter(|root| root.object.class().is(IS_EXCEPTION)).collect()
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
