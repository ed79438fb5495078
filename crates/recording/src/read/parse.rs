//! From words to a [`Recording`], in one pass.

use super::{Account, Notes, Recording, Site, bytes_of, limits, record_of_kind, records, site, text_of};
use crate::clock::Grid;
use crate::layout::{self, End, RecordId, WORD_BYTES, account, header, kind, note, text};
use crate::notes::{Note, Process};
use crate::{SiteKind, SiteOrigin};
use std::collections::HashMap;

struct Parser<'a> {
    words: &'a [u64],
    recording: Recording,
    notes_bytes_left: usize,
    /// For each kind of site, the row that stands for those past the limit.
    rest_rows: HashMap<SiteKind, usize>,
}

pub(super) fn parse(words: Vec<u64>) -> Recording {
    let recording = Recording {
        process: Process::default(),
        end: End::unpack(words[header::END]),
        has_writer: false,
        maker: None,
        grid: Grid::new(words[header::CLOCK]),
        sites: Vec::new(),
        accounts: Vec::new(),
        modules: HashMap::new(),
        notes: Notes::default(),
        crash: Vec::new(),
        damage: None,
        is_from_later_release: false,
        words: Vec::new(),
    };
    let mut parser =
        Parser { words: &words, recording, notes_bytes_left: limits::NOTES_BYTES, rest_rows: HashMap::new() };
    let (mut end, mut bad_records) = (header::WORDS, 0);
    for (offset, kind, record) in records(&words) {
        bad_records += usize::from(parser.add(RecordId(offset as u32), kind, record).is_none());
        end = offset + record.len();
    }
    let (committed, mut recording) = (words[header::COMMITTED], parser.recording);
    recording.damage = if end as u64 != committed {
        let (read, all) = (end * WORD_BYTES, committed.saturating_mul(WORD_BYTES as u64));
        Some(format!("only the first {read} of its {all} bytes could be read"))
    } else if bad_records > 0 {
        Some(format!("{bad_records} of its records could not be read, or were too large"))
    } else if recording.process.pid == 0 {
        Some("it does not say which process it is of".into())
    } else if !parser.rest_rows.is_empty() {
        Some(format!("it has over {} sites, and the rest are only added up, without stacks", limits::SITES))
    } else {
        None
    };
    site::count_final_teardowns(&mut recording.sites);
    recording.words = words;
    recording.align_last_allocations();
    recording
}

impl Parser<'_> {
    /// Takes in one record. `None` if it is damaged, or past a limit.
    fn add(&mut self, id: RecordId, kind: u32, record: &[u64]) -> Option<()> {
        let is_unknown = |index: usize| record.get(index).is_some_and(|&word| SiteKind::unpack(word).is_none());
        match kind {
            kind::ACCOUNT if is_unknown(account::KIND) => self.recording.is_from_later_release = true,
            kind::SITE if is_unknown(layout::site::KIND) => self.recording.is_from_later_release = true,
            kind::ACCOUNT => limits::push(&mut self.recording.accounts, Account::parse(record)?, limits::KINDS)?,
            kind::SITE if self.recording.sites.len() < limits::SITES => {
                let site = self.site(id, record)?;
                self.recording.sites.push(site);
            }
            kind::SITE => self.add_to_rest(self.site(id, record)?)?,
            kind::SHARE => {
                let share = self.site(id, record)?;
                let (_, owner) = RecordId::unpack(record[layout::site::ACCOUNT]);
                match self.recording.sites.binary_search_by_key(&owner, |site| site.id) {
                    Ok(position) => self.recording.sites[position].absorb(share),
                    Err(position) if position >= limits::SITES => self.add_to_rest(share)?,
                    Err(_) => return None,
                }
            }
            kind::NOTE => self.add_note(id, record)?,
            kind::CRASH => {
                let json = text_of(record, limits::CRASH_BYTES)?;
                let frames = serde_json::Deserializer::from_slice(&json).into_iter();
                self.recording.crash = frames.map_while(Result::ok).collect();
            }
            _ => {}
        }
        Some(())
    }

    fn site(&self, id: RecordId, record: &[u64]) -> Option<Site> {
        let word_of = |id, kind, index: usize| record_of_kind(self.words, id, kind)?.get(index).copied();
        let site = Site::parse(id, record, |it| word_of(it, kind::ACCOUNT, account::IN_USE + account::PEAK))?;
        let name_bytes = word_of(site.origin.call, kind::TEXT, text::LENGTH_BYTES).unwrap_or(0);
        (name_bytes <= limits::CALL_NAME_BYTES).then_some(site)
    }

    fn add_to_rest(&mut self, mut site: Site) -> Option<()> {
        let sites = &mut self.recording.sites;
        if let Some(&row) = self.rest_rows.get(&site.kind) {
            sites[row].absorb(site);
            return Some(());
        }
        let (kind, row) = (site.kind, sites.len());
        site.origin = SiteOrigin::default();
        limits::push(sites, site, limits::SITES + limits::KINDS)?;
        self.rest_rows.insert(kind, row);
        Some(())
    }

    /// A note that is outdated, was being rewritten, or comes from a later release is skipped, and is no damage.
    fn add_note(&mut self, id: RecordId, record: &[u64]) -> Option<()> {
        let (data, length_bytes) = (record.get(note::DATA..)?, record[note::LENGTH_BYTES]);
        // A length that was being rewritten may be anything.
        if length_bytes == 0 || length_bytes > size_of_val(data) as u64 {
            return Some(());
        }
        let json = bytes_of(data, Some(length_bytes).filter(|&bytes| bytes <= self.notes_bytes_left as u64)?)?;
        let cost_bytes = limits::note_cost_bytes(&json).max(256);
        self.notes_bytes_left = self.notes_bytes_left.checked_sub(cost_bytes)?;
        let is_whole = note::checksum(&json) == record[note::CHECKSUM];
        match is_whole.then(|| serde_json::from_slice(&json).ok()).flatten() {
            Some(Note::Process(_) | Note::Module(_) | Note::Device(_) | Note::BlindSpot(_))
                if json.len() > limits::SMALL_NOTE_BYTES =>
            {
                return None;
            }
            Some(Note::Process(mut process)) => {
                process.own.truncate(limits::OWN_NAMES);
                // The first release recorded arguments without masking their secrets.
                process.command = gpuleak_secrets::mask_command(&process.command);
                self.recording.process = process;
            }
            Some(Note::Module(_)) if self.recording.modules.len() >= limits::MODULES => return None,
            Some(Note::Module(module)) => drop(self.recording.modules.insert(id, module)),
            Some(other) => self.recording.notes.add(other)?,
            None => {}
        }
        Some(())
    }
}
