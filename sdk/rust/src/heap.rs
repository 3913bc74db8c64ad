//! A heap that is there from the start.
//!
//! Each execution gets a new instance, and a `memory.grow` in it costs the host two `mprotect` calls,
//! which threads queue for. So the first allocations come from a static arena, and only a step that
//! outgrows it goes on to the system allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Room for a few dozen KB of JSON in and out. Pages that stay untouched cost nothing.
const ARENA_BYTES: usize = 512 << 10;

#[cfg_attr(target_arch = "wasm32", global_allocator)]
static HEAP: Heap = Heap { arena: UnsafeCell::new([0; ARENA_BYTES]), used: AtomicUsize::new(0) };

/// Hands out each byte of the arena once. What is freed there is not reused.
struct Heap {
    arena: UnsafeCell<[u8; ARENA_BYTES]>,
    used: AtomicUsize,
}

// SAFETY: `used` only rises, atomically, so no two callers are handed the same part of the arena.
unsafe impl Sync for Heap {}

impl Heap {
    fn claim(&self, layout: Layout) -> Option<*mut u8> {
        let arena = self.arena.get().cast::<u8>();
        let start = |used: usize| (arena.addr() + used).next_multiple_of(layout.align()) - arena.addr();
        let end = |used| start(used).checked_add(layout.size()).filter(|&end| end <= ARENA_BYTES);
        Some(arena.wrapping_add(start(self.used.fetch_update(Relaxed, Relaxed, end).ok()?)))
    }

    fn holds(&self, block: *mut u8) -> bool {
        block.addr().wrapping_sub(self.arena.get().addr()) < ARENA_BYTES
    }
}

// SAFETY: a block is an aligned part of the arena that nobody else has, or else the system allocator's.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises about `layout` are passed on.
        self.claim(layout).unwrap_or_else(|| unsafe { System.alloc(layout) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !self.holds(block) {
            // SAFETY: a block outside the arena came from `System`.
            unsafe { System.dealloc(block, layout) }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that `size` makes a valid layout and that `block` is live; a
        // block outside the arena came from `System`, and a new one overlaps no other.
        unsafe {
            if !self.holds(block) {
                return System.realloc(block, layout, size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
            }
            moved
        }
    }
}

#[test]
fn a_growing_block_stays_aligned_and_keeps_its_bytes_when_it_leaves_the_arena() {
    // SAFETY: the block is used within its layout, and freed once.
    unsafe {
        let mut layout = Layout::from_size_align(3, 64).unwrap();
        let mut block = HEAP.alloc(layout);
        assert!(HEAP.holds(block));
        block.copy_from(b"abc".as_ptr(), 3);
        while layout.size() < 4 * ARENA_BYTES {
            block = HEAP.realloc(block, layout, layout.size() * 3);
            layout = Layout::from_size_align(layout.size() * 3, 64).unwrap();
            assert_eq!((block.addr() % 64, std::slice::from_raw_parts(block, 3)), (0, &b"abc"[..]));
        }
        assert!(!HEAP.holds(block));
        HEAP.dealloc(block, layout);
    }
}
