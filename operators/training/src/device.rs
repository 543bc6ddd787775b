//! Selects the device that training runs on.

use burn::tensor::{Device, Tensor, TensorData};
use runout_model::DeviceChoice;

use crate::DeviceError;

#[derive(Clone)]
pub struct TrainingDevice {
    pub(crate) backend: Device,
    pub name: String,
}

#[derive(Clone)]
#[cfg_attr(not(feature = "wgpu"), allow(dead_code))]
struct WgpuAdapter {
    device: TrainingDevice,
    /// A software driver is far slower than the CPU backend.
    is_software: bool,
}

/// The result is cached, because a process can initialise the adapter only once.
#[cfg(feature = "wgpu")]
fn open_wgpu_adapter() -> Result<WgpuAdapter, DeviceError> {
    use std::sync::OnceLock;

    use burn::tensor::wgpu::wgpu::DeviceType;

    static ADAPTER: OnceLock<Result<WgpuAdapter, DeviceError>> = OnceLock::new();
    let adapter = ADAPTER.get_or_init(|| {
        let (backend, setup) = Device::wgpu_options()
            .init_with_setup()
            .map_err(|error| DeviceError::NoAdapter { cause: error.to_string() })?;
        let info = setup.adapter.get_info();
        Ok(WgpuAdapter {
            device: TrainingDevice { backend: backend.autodiff(), name: format!("wgpu on {}", info.name) },
            is_software: info.device_type == DeviceType::Cpu,
        })
    });
    adapter.clone()
}

#[cfg(not(feature = "wgpu"))]
fn open_wgpu_adapter() -> Result<WgpuAdapter, DeviceError> {
    Err(DeviceError::WgpuFeatureDisabled)
}

impl TrainingDevice {
    /// The single-threaded CPU backend.
    pub fn cpu() -> Self {
        Self { backend: Device::flex().autodiff(), name: "cpu".into() }
    }

    pub fn open(choice: DeviceChoice) -> Result<Self, DeviceError> {
        match choice {
            DeviceChoice::Cpu => Ok(Self::cpu()),
            DeviceChoice::Auto => match open_wgpu_adapter() {
                Ok(adapter) if !adapter.is_software => Ok(adapter.device),
                _ => Ok(Self::cpu()),
            },
            DeviceChoice::Wgpu => open_wgpu_adapter().map(|adapter| adapter.device),
        }
    }

    pub(crate) fn create_tensor<const D: usize>(&self, values: Vec<f32>, shape: [usize; D]) -> Tensor<D> {
        Tensor::from_data(TensorData::new(values, shape), &self.backend)
    }
}

pub(crate) fn read_values<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    tensor.into_data().iter::<f32>().collect()
}
