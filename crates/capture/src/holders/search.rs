//! One search for holders: the program's own roots first, then garbage and installed packages if much is unreached.

use super::deadline::Deadline;
use super::roots::{self, Local};
use super::tally::Tally;
use super::walk::Walk;
use crate::python::Interpreter;
use crate::python::api::{Gil, Object};

/// Python's collector is off for as long as this lasts, since a collection would run the program's finalizers.
pub struct Search {
    pub gil: Gil,
    pub python: &'static Interpreter,
    collector: Object,
    pub was_collector_on: bool,
    /// The running functions' variables, listed beforehand, since a copy has no other thread.
    locals: Vec<Local>,
}

/// How far a search came.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    PartOfTheProgram,
    PartOfTheRest,
    AllThatWasWanted,
}

impl Search {
    pub fn begin(gil: Gil, python: &'static Interpreter) -> Option<Self> {
        let collector = gil.loaded_module(c"gc")?;
        let was_collector_on = collector.call(c"isenabled")?.is_true()?;
        collector.call(c"disable")?;
        super::gradients::look_up();
        Some(Self { gil, python, collector, was_collector_on, locals: Vec::new() })
    }

    /// Must come before each search or copy, with no Python code in between, which would let other threads move on.
    pub fn list_locals(&mut self) {
        self.locals = roots::running_locals(self.gil, self.python);
    }

    /// `goes_deeper` is asked after each stage whether the next is wanted.
    pub fn run(&self, tally: &mut Tally, deadline: Deadline, goes_deeper: impl Fn(&Tally) -> bool) -> Reach {
        let mut walk = Walk::new(self.gil, self.python, deadline);
        walk.start_at_program(&self.locals, tally);
        if walk.is_incomplete() {
            return Reach::PartOfTheProgram;
        }
        if goes_deeper(tally) {
            walk.start_at_cycles(&self.collector, true, tally);
            if goes_deeper(tally) {
                walk.start_at_libraries(tally);
                walk.start_at_cycles(&self.collector, false, tally);
                tally.is_thorough = !walk.is_incomplete();
            }
        }
        if walk.is_incomplete() { Reach::PartOfTheRest } else { Reach::AllThatWasWanted }
    }
}

impl Drop for Search {
    fn drop(&mut self) {
        if self.was_collector_on {
            self.collector.call(c"enable");
        }
    }
}
