//! Tunes the system allocator.

/// Makes each large allocation return to the operating system when it is freed. glibc otherwise keeps
/// them in the arena of the thread that made them, where no other thread can reuse them.
///
/// That lowers the peak memory of a scan by a tenth. It would slow down reading a store, which
/// allocates such buffers for every day.
pub fn release_large_allocations() {
    #[cfg(all(target_env = "gnu", target_os = "linux"))]
    // SAFETY: `mallopt` has no preconditions. The value is glibc's initial threshold, which stops
    // growing once it has been set.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}
