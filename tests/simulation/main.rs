//! The real engine on a virtual disk and clock, among people, agents and faults.

mod agents;
mod chaos;
mod files;
mod landing;
mod lost_events;
mod night;
mod people;
mod promises;
mod repository;
mod run;
mod sweep;
mod typing;
mod world;
mod year;
