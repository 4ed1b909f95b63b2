//! The vectorized parser: the fast path of layouts and tables.
//!
//! A format compiles to a `VectorizedLinePattern`: a sequence of steps, each a literal and the
//! value after it. Each step is applied to a whole block of 64 lines, one line per lane. The step's
//! kind is therefore dispatched once per block, and the loop over the lines has no branch that
//! depends on their text and no data dependency between iterations.
//!
//! A pattern takes the first possible end of each value and never backtracks. Lines that mismatch
//! go to the scalar parser, which gives the same result as the pattern on all other lines.

pub(crate) mod cursors;
pub(crate) mod element;
pub(crate) mod pattern;
mod step;
