// What a kernel that is compiled for the host may ask of the simulated device. It includes nothing,
// so that kernels compile quickly.
#pragma once

namespace harness {

using Word = unsigned;

/// A kernel, as the stand-in for NVRTC exports it.
struct Entry {
  int threads;
  int parameters;
  const int* sizes;
  void (*call)(void** arguments);
};

int thread_index();
int block_index();
int block_count();
char* shared_memory();

/// `threads` is zero for all of them. Returns the or of the votes.
bool barrier(int id, int threads, bool reduces, bool vote);
void pause();
Word shuffle_xor(Word value, int bits);

void load(void* to, const void* from, int bytes);
void store(void* to, const void* from, int bytes, bool shared);
/// Checks the address of an atomic operation, which the caller then carries out.
void atomic(const void* cell, int bytes, bool adds);

void copy_async(void* to, const void* from, int bytes, int read);
void commit_copies();
void wait_copies(int pending);

/// For a float of 16 bits.
float decode(Word bits, int mantissa_bits);
Word encode(float value, int mantissa_bits);

void load_matrices(Word* to, const void* row, bool transposed);

enum class Factor { f16, bf16, s8, u8 };
void mma(Factor of_a, Factor of_b, void* c, const Word* a, const Word* b);

}  // namespace harness
