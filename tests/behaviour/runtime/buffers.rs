use super::assert_refused;
use crate::support::{device, in_child_process};
use ptx_runtime::{Device, Error, Target};

#[test]
fn parts_of_buffers_are_copied_and_zeroed() -> Result<(), Error> {
    let device = device();
    let source = device.upload(&[1u16, 2, 3, 4, 5])?;
    let mut target = device.zeros::<u16>(6)?;
    let (mut front, mut back) = target.split_at_mut(2)?;
    front.copy_from_host(&[8, 9])?;
    back.slice_mut(1..)?.copy_from(&source.slice(1..=3)?)?;
    assert_eq!(target.to_vec()?, [8, 9, 0, 2, 3, 4]);
    target.slice_mut(1..4)?.zero()?;
    assert_eq!(target.slice(..5)?.to_vec()?, [8, 0, 0, 0, 3]);
    Ok(())
}

#[test]
fn scratch_bytes_are_cast_to_elements_that_they_suit() -> Result<(), Error> {
    let mut bytes = device().scratch::<u8>(9)?;
    bytes.slice_mut(4..8)?.cast::<u16>()?.copy_from_host(&[0x0201, 0x0403])?;
    assert_eq!(bytes.slice(4..8)?.to_vec()?, [1, 2, 3, 4]);
    assert_refused(bytes.slice(1..5)?.cast::<u32>(), &["a multiple of 4 bytes"]);
    assert_refused(bytes.cast::<u32>(), &["9 bytes are not whole elements"]);
    Ok(())
}

#[test]
fn zeros_does_not_show_what_the_memory_held() -> Result<(), Error> {
    let device = device();
    drop(device.upload(&[7u32; 4096])?);
    assert_eq!(device.zeros::<u32>(4096)?.to_vec()?, [0; 4096]);
    Ok(())
}

#[test]
fn empty_buffers_are_ordinary() -> Result<(), Error> {
    let device = device();
    let mut empty = device.upload::<f32>(&[])?;
    empty.copy_from(&device.zeros(3)?.slice(3..)?)?;
    assert!(empty.to_vec()?.is_empty());
    assert_eq!(empty.view_mut([4, 0])?.shape(), [4, 0]);
    assert_eq!(device.zeros::<()>(3)?.to_vec()?, [(); 3]);
    Ok(())
}

#[test]
fn bad_ranges_and_lengths_are_refused() -> Result<(), Error> {
    let mut buffer = device().zeros::<u8>(4)?;
    assert_refused(buffer.slice(2..5), &["2..5", "4 elements"]);
    assert_refused(buffer.slice(5..), &["5..4"]);
    assert_refused(buffer.slice(..=usize::MAX), &["4 elements"]);
    assert_refused(buffer.split_at_mut(5), &["4 elements"]);
    assert_refused(buffer.copy_from_host(&[1, 2, 3]), &["3 elements", "of 4"]);
    Ok(())
}

#[test]
fn running_out_of_memory_leaves_the_device_usable() -> Result<(), Error> {
    let device = device();
    assert_refused(device.zeros::<u64>(usize::MAX / 4), &["too large"]);
    let result = device.zeros::<u8>(1 << 46);
    assert!(
        matches!(result, Err(Error::OutOfMemory { bytes, .. }) if bytes == 1 << 46),
        "{result:?}"
    );
    assert_eq!(
        result.unwrap_err().to_string(),
        "the device has no room for 70368744177664 more bytes; drop buffers that are not needed"
    );
    assert_eq!(device.upload(&[5])?.to_vec()?, [5]);
    Ok(())
}

#[test]
fn views_stay_inside_their_buffer() -> Result<(), Error> {
    let buffer = device().zeros::<f32>(24)?;
    assert_eq!(buffer.view([2, 3, 4])?.strides(), [12, 4, 1]);
    assert_refused(buffer.view([5, 5]), &["[5, 5]", "24 elements"]);
    assert_refused(buffer.view([1 << 32, 1 << 32]), &["24 elements"]);
    buffer.view_strided([3, 4], [10, 1])?;
    assert_refused(buffer.view_strided([3, 5], [10, 1]), &["spans 25", "has 24"]);
    assert_refused(buffer.view_strided([1], [usize::MAX]), &["2^48"]);
    assert_refused(buffer.view([4, 6])?.split_at(2, 0), &["dimension 2"]);
    assert_refused(buffer.view([4, 6])?.split_at(0, 5), &["at 5"]);
    Ok(())
}

#[test]
fn only_mutable_views_must_not_overlap_themselves() -> Result<(), Error> {
    let mut buffer = device().zeros::<f32>(24)?;
    for strides in [[0, 1], [3, 1], [2, 2]] {
        buffer.view_strided([3, 4], strides)?;
        assert_refused(buffer.view_strided_mut([3, 4], strides), &["overlap"]);
    }
    buffer.view_strided_mut([3, 4], [1, 3])?;
    buffer.view_strided_mut([1, 4], [0, 1])?;
    Ok(())
}

#[test]
fn buffers_and_streams_of_another_device_are_refused() -> Result<(), Error> {
    let other = Device::simulator(Target::Sm80);
    let mut buffer = device().zeros::<u8>(4)?;
    assert_refused(
        buffer.copy_from(&other.zeros(4)?),
        &["source buffer", "another `Device`", "make it with this one"],
    );
    assert_refused(buffer.to_vec_on(&other.new_stream()?), &["stream", "another `Device`"]);
    Ok(())
}

#[test]
fn a_gpu_that_does_not_exist_is_an_error() {
    let error = Device::cuda(4096).unwrap_err();
    let message = format!("{error:?}");
    assert!(message.contains("no NVIDIA") || message.contains("no GPU 4096"), "{message}");
}

#[test]
fn without_a_driver_or_a_gpu_the_simulator_is_offered() {
    in_child_process(|| {
        // SAFETY: the only other thread of this process waits for the test.
        unsafe {
            // Where there is a driver, this hides its cards.
            std::env::set_var("CUDA_VISIBLE_DEVICES", "-1");
            std::env::remove_var("PTX_DEVICE");
        }
        let error = Device::cuda(0).unwrap_err();
        let message = error.to_string();
        assert!(matches!(error, Error::NoGpu(_)), "{message}");
        assert!(message.starts_with("found no NVIDIA"), "{message}");
        assert!(message.ends_with("`Device::simulator` runs kernels without one"), "{message}");
        assert!(Device::cuda_or_simulator().unwrap().is_simulator());
    });
}
