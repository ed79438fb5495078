//! Recognising each framework's arrays, and asking for their addresses without running the program's code.
//!
//! Everything is asked of the framework's own base class, so a subclass's overrides are passed by.

use super::gradients;
use super::heap::{Class, Seen};
use super::tally::{Extent, Tally};
use crate::python::api::{Gil, Object};
use crate::sys::{lookup, thread};
use gpuleak_recording::shape::MAX_RANK;
use gpuleak_recording::{Layer, Shape};
use std::ffi::CStr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy, PartialEq)]
enum Framework {
    PyTorch,
    CuPy,
    Jax,
    Numba,
    MxNet,
    TensorFlow,
    /// This attribute or method gives the address.
    Plain(&'static CStr),
    /// No array, but an engine's session, which holds many.
    Session,
}

/// A kind of array.
#[derive(Clone, Copy)]
pub struct ArrayType {
    framework: Framework,
    base: Class,
}

fn framework_of(class_name: &str) -> Option<Framework> {
    Some(match class_name {
        "torch._C.TensorBase" | "torch._C._TensorBase" => Framework::PyTorch,
        "cupy._core.core._ndarray_base" | "cupy._core.core.ndarray" | "cupy.core.core.ndarray" => Framework::CuPy,
        "DeviceNDArrayBase" => Framework::Numba,
        "NDArrayBase" => Framework::MxNet,
        "tensorflow.python.framework.ops.EagerTensor" | "EagerTensor" => Framework::TensorFlow,
        _ if class_name.starts_with("jaxlib.") && class_name.ends_with(".ArrayImpl") => Framework::Jax,
        _ if class_name.starts_with("mxnet.") && class_name.ends_with(".NDArrayBase") => Framework::MxNet,
        _ if Layer::all().filter_map(|it| it.facts().session.as_ref()).any(|it| it.class == class_name) => {
            Framework::Session
        }
        _ => Framework::Plain(Layer::all().filter_map(|it| it.facts().array_class).find(|it| it.0 == class_name)?.1),
    })
}

/// The word at `address`, if that is readable. For following a framework's private structures.
fn peek(address: u64) -> Option<u64> {
    crate::sys::peek(address, &mut [0]).first().copied()
}

/// TensorFlow's own call for this waits for the device, which could deadlock under the GIL. So the tensor's handle is
/// searched for its buffer: a structure whose third word is the start of a live block.
fn eager_tensor_address(tensor: &Object, tally: &Tally) -> Option<u64> {
    const HANDLE_IN_TENSOR: u64 = 80;
    const WORDS_SEARCHED: u64 = 48;
    /// The buffer's offset in a handle. It is found once, so that only the first search can stray beyond a handle.
    static BUFFER_IN_HANDLE: AtomicU64 = AtomicU64::new(0);
    let handle = peek(tensor.raw() as u64 + HANDLE_IN_TENSOR)?;
    let data_at = |offset: u64| {
        peek(peek(handle.checked_add(offset)?)?.checked_add(16)?).filter(|&data| tally.has_block_at(data))
    };
    if BUFFER_IN_HANDLE.load(Relaxed) == 0 {
        BUFFER_IN_HANDLE
            .store((1..WORDS_SEARCHED).map(|word| word * 8).find(|&offset| data_at(offset).is_some())?, Relaxed);
    }
    data_at(BUFFER_IN_HANDLE.load(Relaxed))
}

/// A class's method or property, unless it is written in Python. Any Python code may run a signal handler, whose
/// exception we would swallow, and lets other threads change the heap.
fn native(gil: Gil, class: Class, name: &CStr) -> Option<Object> {
    let member = class.object().hold(gil)?.attribute(name)?;
    let is_a = |object: &Object, class: &str| Seen::of(object).class().name() == class;
    let getter = if is_a(&member, "property") { Some(member.attribute(c"fget")?) } else { None };
    (!is_a(getter.as_ref().unwrap_or(&member), "function")).then_some(member)
}

/// An instance's attribute, passing by `__getattr__` and properties.
fn stored(gil: Gil, owner: &Object, name: &CStr) -> Option<Object> {
    Seen::of(owner).behind_proxy()?.hold(gil)?.attributes()?.entry(name)
}

/// The number in a pointer of ctypes or of NVIDIA's bindings.
fn pointer_value(gil: Gil, pointer: &Object) -> Option<u64> {
    let class = Seen::of(pointer).class();
    let number = match class.ancestor(|name| name == "_ctypes._SimpleCData") {
        Some(base) => native(gil, base, c"value")?.attribute(c"__get__")?,
        None => native(gil, class.ancestor(|name| name == "int" || name.ends_with("CUdeviceptr"))?, c"__int__")?,
    };
    number.apply(pointer)?.integer()
}

/// An address inside the block of one of Numba's arrays.
pub fn numba_address(gil: Gil, array: &Object) -> Option<u64> {
    let memory = stored(gil, array, c"gpu_data")?;
    let view = stored(gil, &memory, c"_view").unwrap_or(memory);
    pointer_value(gil, &stored(gil, &view, c"device_pointer")?)
}

/// The handle behind a JAX array, found by watching `ask` call `is_deleted()`. Asking for its address would block.
fn buffer_asked_about(ask: impl FnOnce()) -> Option<u64> {
    let buffer = &thread::current().handle_asked_about;
    buffer.set(0);
    ask();
    Some(buffer.get() as u64).filter(|&buffer| buffer != 0)
}

/// MXNet's `shape` and `dtype` are written in Python, around these two calls of its C API.
fn mxnet_shape(handle: u64) -> Option<Shape> {
    const TYPES: [&str; 8] = ["float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"];
    let (get_shape, get_type) = (lookup::anywhere(c"MXNDArrayGetShapeEx")?, lookup::anywhere(c"MXNDArrayGetDType")?);
    let (mut rank, mut sizes, mut code) = (0, std::ptr::null(), -1);
    // SAFETY: these are their signatures from 1.5 on, and the sizes last until this thread's next call of the API.
    unsafe {
        let get_shape: unsafe extern "C" fn(u64, &mut i32, &mut *const i32) -> i32 = std::mem::transmute(get_shape);
        let get_type: unsafe extern "C" fn(u64, &mut i32) -> i32 = std::mem::transmute(get_type);
        (get_type(handle, &mut code) == 0 && get_shape(handle, &mut rank, &mut sizes) == 0).then(|| Shape {
            shape: (0..rank.clamp(0, MAX_RANK as i32) as usize).map(|index| *sizes.add(index) as u64).collect(),
            dtype: TYPES.get(code as usize).map(|&name| name.into()),
        })
    }
}

impl ArrayType {
    pub fn of(class: Class) -> Option<Self> {
        let base = class.ancestor(|name| framework_of(name).is_some())?;
        // The compiler's stand-ins have no memory, and warn when asked for it.
        let is_stand_in = class.ancestor(|name| matches!(name, "FakeTensor" | "FunctionalTensor")).is_some();
        framework_of(base.name()).filter(|_| !is_stand_in).map(|framework| Self { framework, base })
    }

    fn call(self, gil: Gil, array: &Object, method: &CStr) -> Option<Object> {
        native(gil, self.base, method)?.apply(array)
    }

    fn get(self, gil: Gil, array: &Object, property: &CStr) -> Option<Object> {
        native(gil, self.base, property)?.attribute(c"__get__")?.apply(array)
    }

    fn is_set(self, gil: Gil, array: &Object, flag: &CStr) -> bool {
        self.get(gil, array, flag).and_then(|value| value.is_true()) == Some(true)
    }

    /// Whether a tensor has `__torch_dispatch__`. Even asking such a tensor for its size may run the program's code.
    fn dispatches_to_python(self, gil: Gil, tensor: &Object) -> bool {
        self.is_set(gil, tensor, c"_python_dispatch")
    }

    /// The objects in which a wrapper tensor, such as a sharded or quantised weight, may keep its real tensors.
    pub fn wrapped(self, gil: Gil, array: &Object) -> Vec<Object> {
        if self.framework != Framework::PyTorch || !self.dispatches_to_python(gil, array) {
            return Vec::new();
        }
        let shard = Self { base: Seen::of(array).class(), ..self }.get(gil, array, c"_local_tensor");
        let attributes = array.attributes();
        let values =
            attributes.iter().flat_map(|it| Seen::of(it).entries(gil)).filter_map(|(_, value)| value.hold(gil));
        values.chain(shard).collect()
    }

    /// An address inside the array's block, or for JAX its buffer's handle.
    pub fn address(self, gil: Gil, array: &Object, tally: &Tally) -> Option<u64> {
        match self.framework {
            Framework::PyTorch if self.dispatches_to_python(gil, array) => None,
            // `const_data_ptr`, where it exists, leaves a copy-on-write tensor shared.
            Framework::PyTorch => {
                self.call(gil, array, c"const_data_ptr").or_else(|| self.call(gil, array, c"data_ptr"))?.integer()
            }
            Framework::CuPy => self.get(gil, array, c"data")?.attribute(c"ptr")?.integer(),
            Framework::Plain(attribute) => {
                self.get(gil, array, attribute)?.integer().or_else(|| self.call(gil, array, attribute)?.integer())
            }
            Framework::Jax => buffer_asked_about(|| drop(self.call(gil, array, c"is_deleted"))),
            Framework::Numba => numba_address(gil, array),
            // An NDArray starts with a pointer to its chunk, and that with the address of its storage.
            Framework::MxNet => peek(peek(pointer_value(gil, &self.get(gil, array, c"handle")?)?)?),
            Framework::TensorFlow => eager_tensor_address(array, tally),
            Framework::Session => None,
        }
    }

    /// The part of its block that a tensor has.
    pub fn extent(self, gil: Gil, array: &Object) -> Option<Extent> {
        let (count, each) = match self.framework {
            Framework::PyTorch => (self.call(gil, array, c"numel")?, self.call(gil, array, c"element_size")?),
            Framework::CuPy => (self.get(gil, array, c"size")?, self.get(gil, array, c"itemsize")?),
            _ => return None,
        };
        let (count, each) = (count.integer()?, each.integer()?);
        Some(Extent { bytes: count.saturating_mul(each).min(1 << 60), is_narrow: each <= 2 })
    }

    /// An array's shape, for frameworks whose allocators are told none, and for arrays from before attaching.
    pub fn shape(self, gil: Gil, array: &Object, is_older: bool) -> Option<Shape> {
        let (dimensions, dtype) = match self.framework {
            Framework::PyTorch if is_older => (self.get(gil, array, c"shape")?, self.get(gil, array, c"dtype")?),
            Framework::Numba if is_older => (stored(gil, array, c"shape")?, stored(gil, array, c"dtype")?),
            Framework::CuPy => (self.get(gil, array, c"shape")?, self.get(gil, array, c"dtype")?),
            Framework::Jax => {
                let aval = self.get(gil, array, c"aval")?;
                let described = Self { base: Seen::of(&aval).class(), ..self };
                (described.get(gil, &aval, c"shape")?, described.get(gil, &aval, c"dtype")?)
            }
            Framework::MxNet => return mxnet_shape(pointer_value(gil, &self.get(gil, array, c"handle")?)?),
            _ => return None,
        };
        let shape = dimensions.elements().take(MAX_RANK).map(|size| size.integer()).collect::<Option<_>>()?;
        if self.framework == Framework::PyTorch {
            return Some(Shape { shape, dtype: dtype.text().map(|name| name.replace("torch.", "")) });
        }
        // The `name` of NumPy's types is written in Python, but that of their scalars' class is not.
        let scalar = native(gil, Seen::of(&dtype).class(), c"type");
        let name = scalar.and_then(|scalar| Seen::of(&scalar).as_class()?.name().rsplit('.').next().map(str::to_owned));
        Some(Shape { shape, dtype: name })
    }

    /// Whether a tensor that has no graph gets a gradient of its own.
    pub fn takes_gradient(self, gil: Gil, array: &Object) -> bool {
        self.framework == Framework::PyTorch
            && self.is_set(gil, array, c"requires_grad")
            && self.get(gil, array, c"_base").is_some_and(|base| Seen::of(&base).class().is_named(c"NoneType"))
    }

    /// The gradient of a tensor that takes one. Asking a tensor that has a graph would print a warning.
    pub fn gradient(self, gil: Gil, array: &Object) -> Option<Object> {
        let tensor = self.get(gil, array, c"_cdata")?.integer()?;
        // SAFETY: `_cdata` is the address of the `TensorImpl`, which `array` keeps alive.
        unsafe { gradients::has_live_gradient(tensor) }.then(|| self.get(gil, array, c"grad"))?
    }

    /// The last node of the autograd graph that a tensor keeps alive.
    pub fn graph(self, gil: Gil, array: &Object) -> Option<Object> {
        let base = (self.framework == Framework::PyTorch).then(|| self.get(gil, array, c"_base"))??;
        // Asking a view may rebuild its node, so its base is asked.
        let is_view = Seen::of(&base).class().name() != "NoneType";
        let node = self.get(gil, if is_view { &base } else { array }, c"grad_fn")?;
        (Seen::of(&node).class().name() != "NoneType").then_some(node)
    }
}

/// Keeps PyTorch from calling the program's `__torch_function__` until dropped.
pub struct WithoutOverrides(Object);

pub fn without_overrides(gil: Gil) -> Option<WithoutOverrides> {
    let guard = gil.loaded_module(c"torch._C")?.call(c"DisableTorchFunction")?;
    guard.call(c"__enter__").map(|_| WithoutOverrides(guard))
}

impl Drop for WithoutOverrides {
    fn drop(&mut self) {
        self.0.call(c"__exit__");
    }
}
