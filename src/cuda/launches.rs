//! Launches, whose arguments show which blocks are in use.

use super::{Real, overhead};
use gpuleak_capture::driver::{self, SUCCESS, Status};
use gpuleak_capture::hook::{Call, Out};
use gpuleak_capture::recorder::{self, Recorder, Toucher};
use gpuleak_capture::sys::{Memo, bus_errors, peek, thread::Thread};
use gpuleak_linux::hint::rarely;
use once_cell::race::OnceBox;

/// Launches reach the recording in batches of this many, so that threads do not fight over the counter.
const BATCH: u32 = 8;
const MAX_LAYOUTS: usize = 4096;
/// Stands for a kernel whose parameters are not known.
const UNKNOWN: u32 = MAX_LAYOUTS as u32 + 1;

/// No kernel's parameters take more.
const MAX_PARAMETER_BYTES: usize = 32_764;

#[derive(Clone, PartialEq)]
struct Layout {
    /// The position and length in words of each parameter that has room for an address.
    parameters: Box<[(u16, u16)]>,
    /// The size of all parameters together.
    words: usize,
}

/// The distinct parameter layouts. Thousands of kernels share a few hundred.
static LAYOUTS: [OnceBox<Layout>; MAX_LAYOUTS] = [const { OnceBox::new() }; _];
/// For each kernel that has been launched, its layout's position plus one.
static KERNELS: Memo = Memo::new();
/// A cache of [`KERNELS`]. A step's few dozen kernels fit in one page here, but would take a page each there.
#[unsafe(link_section = "hot_statics")]
static RECENT_KERNELS: Memo<64> = Memo::new();

/// The start of `CUlaunchConfig`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Configuration {
    sizes: [u32; 7],
    stream: usize,
}

/// A launch gives its arguments one by one, or in one buffer among its extras.
#[derive(Clone, Copy)]
pub struct Arguments(pub *const *const u64, pub *const [usize; 2]);

#[inline(always)]
pub fn count(thread: &Thread) {
    let launches = &thread.launches;
    launches.set(launches.get().wrapping_add(1));
    // A thread's first launches are counted one by one, since it may end before it has made a whole batch.
    let is_early = launches.get() <= BATCH;
    if rarely(launches.get().is_multiple_of(BATCH) | is_early)
        && let Some(recorder) = recorder::recording()
    {
        let _caught = bus_errors::Caught::on(thread);
        recorder.launched(thread, if is_early { 1 } else { BATCH.into() });
    }
}

fn layout_number(kernel: u64) -> Option<u32> {
    let places = driver::parameters(kernel)?;
    let large = (0..).zip(&places).filter(|(_, place)| place.len() >= 8);
    let parameters = large.map(|(index, place)| (index, (place.len() / 8).min(u16::MAX.into()) as u16)).collect();
    let layout = Layout { parameters, words: places.iter().map(|place| place.end / 8).max().unwrap_or(0) };
    let position = LAYOUTS.iter().position(|slot| *slot.get_or_init(|| Box::new(layout.clone())) == layout)?;
    Some(position as u32 + 1)
}

#[cold]
fn learn(kernel: u64, key: u64) -> u32 {
    let number = recorder::if_started(|recorder| {
        recorder.note_change();
        if driver::are_failures_reported() {
            recorder
                .blind_spot("Under compute-sanitizer or CUDA_LOG_FILE, gpuleak cannot see which blocks kernels use.");
            return UNKNOWN;
        }
        layout_number(kernel).unwrap_or(UNKNOWN)
    });
    number.inspect(|&number| KERNELS.insert(key, number)).unwrap_or(UNKNOWN)
}

/// # Safety
/// There must be so many words at `start`.
#[inline(always)]
unsafe fn scan(start: *const u64, words: usize, toucher: &mut Toucher) {
    // SAFETY: as the caller promises.
    toucher.words((0..words).map(|index| unsafe { start.add(index).read_unaligned() }));
}

/// # Safety
/// The driver must have accepted `extras`, a list of keys and values that ends in a zero.
#[cold]
unsafe fn scan_extras(mut extras: *const [usize; 2], layout: Option<&Layout>, toucher: &mut Toucher) {
    const BUFFER: usize = 1;
    const SIZE: usize = 2;
    let (mut buffer, mut bytes) = (0, 0);
    // SAFETY: as the caller promises.
    unsafe {
        while *extras.cast::<usize>() != 0 {
            match *extras {
                [BUFFER, address] => buffer = address,
                // The size should be a `size_t`, but NVIDIA's own samples give an `int`, beside which anything may lie.
                [SIZE, address @ (1..)] => bytes = (address as *const u32).read_unaligned() as usize,
                _ => {}
            }
            extras = extras.add(1);
        }
        let words = if buffer == 0 { 0 } else { bytes.min(MAX_PARAMETER_BYTES) / 8 };
        match layout {
            Some(layout) => scan(buffer as *const u64, words.min(layout.words), toucher),
            // The driver may have read less than the size says.
            None => toucher.words(peek(buffer as u64, &mut vec![0; words]).iter().copied()),
        }
    }
}

/// Kernels are loaded at their first launch, so the card is measured around that.
#[inline(always)]
pub fn kernel(call: Call<impl Real>, kernel: u64, stream: impl FnOnce() -> usize, arguments: Arguments) -> Status {
    count(call.thread());
    let key = overhead::key_of(&call, kernel);
    let known = RECENT_KERNELS.get_or_find(key, || KERNELS.get(key));
    let status = overhead::measure_if(known.is_none(), call);
    let is_wanted = known.is_none() || recorder::recording().is_some_and(Recorder::is_watching_launches);
    if rarely(is_wanted) && status == SUCCESS {
        // SAFETY: the driver has just accepted them.
        unsafe { watch(known.unwrap_or_else(|| learn(kernel, key)), stream(), arguments) };
    }
    status
}

/// # Safety
/// The driver must have accepted the arguments for a kernel with this layout.
#[inline(never)]
unsafe fn watch(layout_number: u32, stream: usize, Arguments(each, extras): Arguments) {
    let layout = LAYOUTS.get(layout_number as usize - 1).and_then(OnceBox::get);
    // SAFETY: the driver has read the same arguments, with the sizes that it gave for this kernel.
    recorder::used(stream, |toucher| unsafe {
        match layout {
            Some(layout) if !each.is_null() => {
                layout
                    .parameters
                    .iter()
                    .for_each(|&(index, words)| scan(*each.add(index.into()), words.into(), toucher));
            }
            _ if each.is_null() && !extras.is_null() => scan_extras(extras, layout, toucher),
            _ => {}
        }
    });
    if rarely(layout.is_none() && !each.is_null()) {
        recorder::if_started(Recorder::hide_uses);
    }
}

#[inline(always)]
pub fn configured(
    call: Call<impl Real>,
    configuration: Out<Configuration>,
    function: u64,
    arguments: Arguments,
) -> Status {
    kernel(call, function, || configuration.get().stream, arguments)
}
