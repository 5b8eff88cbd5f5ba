// An out-of-tree device for real PyTorch. It keeps tensors; the CPU's kernels do the arithmetic.
#include "allocator.h"
#include <ATen/EmptyTensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

using at::Tensor, c10::Device, c10::IntArrayRef, c10::Stream, std::optional;
constexpr auto TYPE = c10::DeviceType::PrivateUse1;

static Cards &all = *new Cards; // tensors are freed after static destructors have run
static thread_local c10::DeviceIndex current;

static struct OnCard : c10::Allocator {
    c10::DataPtr allocate(size_t size) override
    {
        void *at = size ? all.allocate(all.cards[current], size) : nullptr;
        return {at, at, [](void *at) { all.free((char *)at); }, Device(TYPE, current)};
    }
    void copy_data(void *, const void *, size_t) const override { TORCH_CHECK(false, "not on this device"); }
} allocator;
REGISTER_ALLOCATOR(TYPE, &allocator)

// The arithmetic's temporaries would riddle the host's heap, which a real card does not do.
static struct Scratch : OnCard {
    static inline std::mutex mutex;
    static inline auto &spare = *new std::multimap<size_t, char *>;
    c10::DataPtr allocate(size_t size) override
    {
        std::lock_guard guard(mutex);
        auto found = spare.extract(size);
        char *block = found ? found.mapped() : (char *)aligned_alloc(64, size + 64);
        *(size_t *)block = size;
        auto keep = [](void *block) {
            std::lock_guard guard(mutex);
            spare.insert({*(size_t *)block, (char *)block});
        };
        return {block + 64, block, keep, Device(c10::kCPU)};
    }
} scratch;
static bool has_scratch = (c10::SetAllocator(c10::kCPU, &scratch, 1), true);

struct Guard : c10::impl::DeviceGuardImplInterface {
    c10::DeviceType type() const override { return TYPE; }
    Device exchangeDevice(Device to) const override { return Device(TYPE, std::exchange(current, to.index())); }
    Device getDevice() const override { return Device(TYPE, current); }
    void setDevice(Device to) const override { current = to.index(); }
    void uncheckedSetDevice(Device to) const noexcept override { current = to.index(); }
    Stream getStream(Device on) const override { return Stream(Stream::DEFAULT, on); }
    Stream exchangeStream(Stream stream) const override { return stream; }
    c10::DeviceIndex deviceCount() const noexcept override { return 2; }
    void record(void **, const Stream &, c10::DeviceIndex, c10::EventFlag) const override {}
    void block(void *, const Stream &) const override {}
    void synchronizeDevice(c10::DeviceIndex) const override {}
};
C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard)

struct Hooks : at::PrivateUse1HooksInterface {
    bool isBuilt() const override { return true; }
    bool isAvailable() const override { return true; }
    bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
};
static bool has_hooks = (at::RegisterPrivateUse1HooksInterface(new Hooks), true);

static const c10::DispatchKeySet KEYS(c10::DispatchKey::PrivateUse1);

static Tensor empty(IntArrayRef size, optional<c10::ScalarType> type, optional<c10::Layout>, optional<Device> device,
                    optional<bool>, optional<c10::MemoryFormat> format)
{
    c10::OptionalDeviceGuard guard(device);
    return at::detail::empty_generic(size, &allocator, KEYS, c10::dtype_or_default(type), format);
}

static Tensor empty_strided(IntArrayRef size, IntArrayRef stride, optional<c10::ScalarType> type, optional<c10::Layout>,
                            optional<Device> device, optional<bool>)
{
    c10::OptionalDeviceGuard guard(device);
    return at::detail::empty_strided_generic(size, stride, &allocator, KEYS, c10::dtype_or_default(type));
}

// With the same strides, so that its bytes are those of the tensor's span on the device.
static Tensor mirror_of(const Tensor &tensor, bool is_filled)
{
    Tensor mirror = at::detail::empty_strided_cpu(tensor.sizes(), tensor.strides(), tensor.scalar_type());
    if (size_t size = mirror.storage().nbytes(); is_filled && size)
        TORCH_CHECK(pread(all.file, mirror.data_ptr(), size, all.place_of(tensor.get_device(), tensor.const_data_ptr())) >= 0);
    return mirror;
}

static Tensor copy_from(const Tensor &from, const Tensor &to, bool)
{
    Tensor source = from.is_cpu() ? from : mirror_of(from, true);
    if (to.is_cpu())
        return to.copy_(source);
    Tensor mirror = mirror_of(to, !to.is_non_overlapping_and_dense()).copy_(source);
    if (size_t size = mirror.storage().nbytes())
        TORCH_CHECK(pwrite(all.file, mirror.data_ptr(), size, all.place_of(to.get_device(), to.const_data_ptr())) > 0);
    return to;
}

// Only results are resized, so their contents need not be kept.
static const Tensor &resize(const Tensor &self, IntArrayRef size, optional<c10::MemoryFormat>)
{
    c10::DeviceGuard guard(self.device());
    if (self.sizes() != size)
        self.unsafeGetTensorImpl()->set_sizes_contiguous(size);
    size_t needed = at::detail::computeStorageNbytes(size, self.strides(), self.itemsize(), self.storage_offset());
    if (needed > self.storage().nbytes()) {
        self.storage().set_data_ptr_noswap(allocator.allocate(needed));
        self.storage().set_nbytes(needed);
    }
    return self;
}

static Tensor copy_and_resize(const Tensor &from, const Tensor &to)
{
    return copy_from(from, to.is_cpu() ? to : resize(to, from.sizes(), {}), false);
}

static void on_the_cpu(const c10::OperatorHandle &op, torch::jit::Stack *stack) { at::native::cpu_fallback(op, stack); }

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library)
{
    library.impl("empty.memory_format", empty);
    library.impl("empty_strided", empty_strided);
    library.impl("resize_", resize);
    library.impl("_copy_from", copy_from);
    library.impl("_copy_from_and_resize", copy_and_resize);
    library.impl("as_strided", at::native::as_strided_tensorimpl);
    library.impl("view", at::native::view);
    library.impl("_reshape_alias", at::native::_reshape_alias);
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) { library.fallback(torch::CppFunction::makeFromBoxedFunction<&on_the_cpu>()); }

extern "C" size_t card_allocated(int index) { return all.cards[index].allocated; }
extern "C" double *card_share_allowed(int index) { return &all.cards[index].share_allowed; }
