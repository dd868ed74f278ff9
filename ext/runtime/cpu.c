#include "runtime/cpu.h"

#include "runtime/byte_targets.h"

CpuFeatures cpu_features;

#ifdef __x86_64__
#include <cpuid.h>

/* The bits of XCR0 which say that the system saves a target's registers. macOS sets those of
 * AVX-512 only in a thread that has used it, and so usually gets AVX2. */
enum { SAVES_AVX = 0x06, SAVES_AVX512 = 0xe6 };

/* The headers of older compilers lack these. */
enum { AVX_VNNI = 1 << 4, AMX_TILE = 1 << 24, AMX_INT8 = 1 << 25 };

typedef struct {
    unsigned eax, ebx, ecx, edx;
} Leaf;

/* All zeros if the CPU has no such leaf. */
static Leaf leaf(unsigned number, unsigned part) {
    Leaf found = {0, 0, 0, 0};
    __get_cpuid_count(number, part, &found.eax, &found.ebx, &found.ecx, &found.edx);
    return found;
}

static int has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

void read_cpu_features(void) {
    Leaf basic = leaf(1, 0), extended = leaf(7, 0);
    unsigned saved = 0;
    if (basic.ecx & bit_OSXSAVE) __asm__("xgetbv" : "=a"(saved) : "c"(0) : "edx");
    CpuFeatures *cpu = &cpu_features;
    cpu->avx2 = has_all(saved, SAVES_AVX) && has_all(basic.ecx, bit_AVX | bit_FMA | bit_F16C) &&
                has_all(extended.ebx, bit_AVX2);
    cpu->avx512 = cpu->avx2 && has_all(saved, SAVES_AVX512) &&
                  has_all(extended.ebx, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
    cpu->avx512_bf16 = cpu->avx512 && extended.eax >= 1 && has_all(leaf(7, 1).eax, bit_AVX512BF16);
    cpu->is_amd = leaf(0, 0).ebx == signature_AMD_ebx;
}

/* Each counts only together with its target, whose registers it uses. */
ByteFeatures read_byte_features(void) {
    Leaf extended = leaf(7, 0);
    return (ByteFeatures){
        .avx_vnni = extended.eax >= 1 && has_all(leaf(7, 1).eax, AVX_VNNI),
        .avx512_vnni = has_all(extended.ecx, bit_AVX512VNNI),
        .amx = has_all(extended.edx, AMX_TILE | AMX_INT8),
    };
}
#else
void read_cpu_features(void) {}
ByteFeatures read_byte_features(void) { return (ByteFeatures){0}; }
#endif
