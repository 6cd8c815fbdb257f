//! Users' files, read into checked values.
