//! Option values that the command line parses in every build, with or without `runout-training`.

runout_fleet::string_enum! {
    /// The device to train on. `Auto` selects a hardware GPU if one is usable, and otherwise the CPU.
    DeviceChoice { Auto = "auto", Cpu = "cpu", Wgpu = "wgpu" }
}

runout_fleet::string_enum! {
    /// How training solves for the rotor's response. Inference always uses the closed form.
    Solver { ClosedForm = "closed-form", RungeKutta = "runge-kutta" }
}
