//! Sessions, terminals, the network gate and questions.
