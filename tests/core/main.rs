//! The pure core alone: facts in, and states and effects out.

mod admission;
mod filing;
mod landing;
mod pipeline;
mod proof;
mod slots;
mod trust;
mod world;
