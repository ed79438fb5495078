//! Writing plain data as a pickle. No opcode here imports or calls anything, so loading it runs no code.
//!
//! A snapshot has each stack thousands of times, and the crates for this cannot store a value once and refer to it.

use std::collections::HashMap;
use std::rc::Rc;

pub enum Value {
    None,
    Number(u64),
    Word(&'static str),
    Text(String),
    Pair(u64, u64),
    List(Vec<Value>),
    Dict(Vec<(&'static str, Value)>),
    /// A value that is written once, however many others refer to it.
    Shared(Rc<Value>),
}

/// Protocol 2, and only the opcodes that the unpickler in PyTorch's viewer knows.
mod opcode {
    pub const START: [u8; 2] = [0x80, 2];
    pub const STOP: u8 = b'.';
    pub const MARK: u8 = b'(';
    pub const NONE: u8 = b'N';
    pub const BININT: u8 = b'J';
    pub const LONG1: u8 = 0x8a;
    pub const BINUNICODE: u8 = b'X';
    pub const TUPLE2: u8 = 0x86;
    pub const EMPTY_LIST: u8 = b']';
    pub const APPENDS: u8 = b'e';
    pub const EMPTY_DICT: u8 = b'}';
    pub const SETITEMS: u8 = b'u';
    pub const LONG_BINPUT: u8 = b'r';
    pub const LONG_BINGET: u8 = b'j';
}

#[derive(Hash, PartialEq, Eq)]
enum Identity {
    Word(&'static str),
    Shared(*const Value),
}

#[derive(Default)]
struct Pickler {
    bytes: Vec<u8>,
    memo: HashMap<Identity, u32>,
}

impl Pickler {
    fn with_argument(&mut self, opcode: u8, argument: u32) {
        self.bytes.push(opcode);
        self.bytes.extend(argument.to_le_bytes());
    }

    fn once(&mut self, identity: Identity, write: impl FnOnce(&mut Self)) {
        if let Some(&index) = self.memo.get(&identity) {
            return self.with_argument(opcode::LONG_BINGET, index);
        }
        write(self);
        let index = self.memo.len() as u32;
        self.memo.insert(identity, index);
        self.with_argument(opcode::LONG_BINPUT, index);
    }

    fn text(&mut self, text: &str) {
        self.with_argument(opcode::BINUNICODE, text.len() as u32);
        self.bytes.extend(text.as_bytes());
    }

    /// Writes an integer. `BININT` and `LONG1` are both signed, so the top bit must stay clear.
    fn number(&mut self, number: u64) {
        match i32::try_from(number) {
            Ok(small) => self.with_argument(opcode::BININT, small as u32),
            Err(_) => {
                let bytes = number.min(i64::MAX as u64).to_le_bytes();
                let length = ((number.ilog2() + 1) / 8 + 1).min(8);
                self.bytes.extend([opcode::LONG1, length as u8].iter().chain(&bytes[..length as usize]));
            }
        }
    }

    fn write(&mut self, value: &Value) {
        match value {
            Value::None => self.bytes.push(opcode::NONE),
            &Value::Number(number) => self.number(number),
            &Value::Word(word) => self.once(Identity::Word(word), |it| it.text(word)),
            Value::Text(text) => self.text(text),
            &Value::Pair(first, second) => {
                self.number(first);
                self.number(second);
                self.bytes.push(opcode::TUPLE2);
            }
            Value::List(items) => {
                self.bytes.extend([opcode::EMPTY_LIST, opcode::MARK]);
                items.iter().for_each(|item| self.write(item));
                self.bytes.push(opcode::APPENDS);
            }
            Value::Dict(entries) => {
                self.bytes.extend([opcode::EMPTY_DICT, opcode::MARK]);
                for (key, value) in entries {
                    self.write(&Value::Word(key));
                    self.write(value);
                }
                self.bytes.push(opcode::SETITEMS);
            }
            Value::Shared(shared) => self.once(Identity::Shared(Rc::as_ptr(shared)), |it| it.write(shared)),
        }
    }
}

pub fn dumps(value: &Value) -> Vec<u8> {
    let mut pickler = Pickler { bytes: opcode::START.into(), ..Pickler::default() };
    pickler.write(value);
    pickler.bytes.push(opcode::STOP);
    pickler.bytes
}
