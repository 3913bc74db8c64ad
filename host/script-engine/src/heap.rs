//! QuickJS's heap. It starts in a region at a fixed address, apart from all that Rust allocates, so
//! what one instance has built there can be copied into another.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::{ptr, slice};

use dlmalloc::Dlmalloc;

/// Untouched pages cost nothing, but they count against a step's memory limit, which may be 8 MiB.
const REGION_SIZE: usize = 3 << 20;
/// Each block starts with its size. Eight bytes keep the rest aligned.
const HEADER: usize = 8;

/// The allocator's books are kept right before the blocks, so that one copy takes both.
#[repr(C, align(8))]
struct Region {
    allocator: Dlmalloc<Extent>,
    blocks: [u64; REGION_SIZE / 8],
}

static mut REGION: Region =
    Region { allocator: Dlmalloc::new_with_allocator(Extent(Cell::new(0))), blocks: [0; REGION_SIZE / 8] };

thread_local! {
    /// How many live blocks lie outside the region.
    static SPILLED: Cell<usize> = const { Cell::new(0) };
}

/// How much of the region the allocator has taken.
struct Extent(Cell<usize>);

// SAFETY: each part of the region is handed out once, and is zero until then.
unsafe impl dlmalloc::Allocator for Extent {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        let taken = self.0.get();
        if size > REGION_SIZE - taken {
            return (ptr::null_mut(), 0, 0);
        }
        self.0.set(taken + size);
        (first_block().wrapping_add(taken), size, 0)
    }
    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        ptr::null_mut()
    }
    fn free_part(&self, _: *mut u8, _: usize, _: usize) -> bool {
        false
    }
    fn free(&self, _: *mut u8, _: usize) -> bool {
        false
    }
    fn can_release_part(&self, _: u32) -> bool {
        false
    }
    fn allocates_zeros(&self) -> bool {
        true
    }
    fn page_size(&self) -> usize {
        4096
    }
}

fn first_block() -> *mut u8 {
    (&raw mut REGION).cast::<u8>().wrapping_add(std::mem::offset_of!(Region, blocks))
}

fn in_region(block: *mut u8) -> bool {
    block.addr().wrapping_sub(first_block().addr()) < REGION_SIZE
}

fn allocator<'a>() -> &'a mut Dlmalloc<Extent> {
    let region = &raw mut REGION;
    // SAFETY: there is one thread, and no caller keeps the reference past one call.
    unsafe { &mut (*region).allocator }
}

/// The allocator's books and all that it has taken.
fn words<'a>() -> &'a mut [u64] {
    let size = std::mem::offset_of!(Region, blocks) + allocator().allocator().0.get();
    // SAFETY: this lies within the region, and QuickJS does not run while a caller holds it.
    unsafe { slice::from_raw_parts_mut((&raw mut REGION).cast(), size / 8) }
}

/// Bytes to be written at an offset in the region.
pub type Patch<'a> = (usize, &'a [u8]);

/// A copy of the heap at one moment.
pub struct Checkpoint(Vec<u64>);

impl Checkpoint {
    pub fn take() -> Self {
        Self(words().to_vec())
    }

    /// Undoes all that QuickJS has done since.
    ///
    /// # Safety
    /// No JavaScript value made since the checkpoint may be in use.
    pub unsafe fn restore(&self) {
        let (old, new) = words().split_at_mut(self.0.len());
        new.fill(0);
        old.copy_from_slice(&self.0);
        SPILLED.set(0);
    }

    /// What has changed since, unless the heap has outgrown the region. Valid until QuickJS next runs.
    pub fn changes<'a>(&self) -> Option<Vec<Patch<'a>>> {
        /// Copying this many unchanged words is quicker than starting another patch.
        const GAP: usize = 8;
        if SPILLED.get() > 0 {
            return None;
        }
        let now: &[u64] = words();
        let mut runs: Vec<std::ops::Range<usize>> = Vec::new();
        for at in (0..now.len()).filter(|&at| now[at] != self.0.get(at).copied().unwrap_or(0)) {
            match runs.last_mut() {
                Some(run) if at - run.end <= GAP => run.end = at + 1,
                _ => runs.push(at..at + 1),
            }
        }
        // SAFETY: words can be read as bytes.
        let bytes = unsafe { now.align_to::<u8>().1 };
        Some(runs.into_iter().map(|run| (run.start * 8, &bytes[run.start * 8..run.end * 8])).collect())
    }
}

/// Repeats the changes that another instance made.
///
/// # Safety
/// They must come from [`Checkpoint::changes`] in this build, and QuickJS must not have run since the snapshot.
pub unsafe fn apply(patches: &[Patch]) {
    // SAFETY: nothing else refers to the region.
    let region = unsafe { slice::from_raw_parts_mut((&raw mut REGION).cast::<u8>(), size_of::<Region>()) };
    for &(offset, bytes) in patches {
        region[offset..][..bytes.len()].copy_from_slice(bytes);
    }
}

/// Allocates for QuickJS: in the region while there is room, and then where Rust does.
pub struct Heap;

/// Writes the header of a block that may be null, and gives the rest of it.
unsafe fn label(block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null() {
        return block;
    }
    // SAFETY: the caller allocated `HEADER + size` aligned bytes.
    unsafe {
        block.cast::<usize>().write(size);
        block.add(HEADER)
    }
}

// SAFETY: blocks are aligned to eight bytes, hold the size asked for, and go back to the allocator that made them.
unsafe impl rquickjs::allocator::Allocator for Heap {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        let whole = size.saturating_add(HEADER);
        // SAFETY: any size may be asked for.
        unsafe {
            let mut block = allocator().c_malloc(whole);
            if block.is_null() {
                block = malloc(whole);
                SPILLED.set(SPILLED.get() + usize::from(!block.is_null()));
            }
            label(block, size)
        }
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        let size = count.saturating_mul(size);
        let data = self.alloc(size);
        if !data.is_null() {
            // SAFETY: just allocated with this size.
            unsafe { data.write_bytes(0, size) };
        }
        data
    }

    unsafe fn dealloc(&mut self, data: *mut u8) {
        // SAFETY: `data` came from `label`.
        unsafe {
            if in_region(data) {
                allocator().c_free(data.sub(HEADER));
            } else {
                free(data.sub(HEADER));
                SPILLED.set(SPILLED.get() - 1);
            }
        }
    }

    unsafe fn realloc(&mut self, data: *mut u8, size: usize) -> *mut u8 {
        let whole = size.saturating_add(HEADER);
        // SAFETY: `data` came from `label`, and stays valid when reallocating fails.
        unsafe {
            if !in_region(data) {
                return label(realloc(data.sub(HEADER), whole), size);
            }
            let block = allocator().c_realloc(data.sub(HEADER), whole);
            if !block.is_null() {
                return label(block, size);
            }
            let moved = self.alloc(size);
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(data, Self::usable_size(data).min(size));
                self.dealloc(data);
            }
            moved
        }
    }

    unsafe fn usable_size(data: *mut u8) -> usize {
        // SAFETY: `data` came from `label`.
        unsafe { data.sub(HEADER).cast::<usize>().read() }
    }
}

unsafe extern "C" {
    fn malloc(size: usize) -> *mut u8;
    fn aligned_alloc(align: usize, size: usize) -> *mut u8;
    fn realloc(block: *mut u8, size: usize) -> *mut u8;
    fn free(block: *mut u8);
}

/// Rust shares C's heap, so that the text of a large input, once freed, makes room for the script.
#[global_allocator]
static LIBC: Libc = Libc;
struct Libc;

// SAFETY: C's allocator aligns to 16 bytes unless asked for more, and nothing here reallocates a block that asked.
unsafe impl GlobalAlloc for Libc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: a layout's alignment is a power of two.
        unsafe { aligned_alloc(layout.align(), layout.size()) }
    }
    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: the caller's promise.
        unsafe { free(block) }
    }
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        assert!(layout.align() <= 16);
        // SAFETY: the caller's promise.
        unsafe { realloc(block, size) }
    }
}
