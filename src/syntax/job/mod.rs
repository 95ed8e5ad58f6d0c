//! Job files: HCL 2, evaluated to the shape of the API.
