//! The code that is injected into the process, for x86-64.

crate::inject::fields::errand_code!(
    // The borrowed thread starts here, with the fields' address. It keeps its errno.
    "push rbx; push r12; push r13",
    "mov rbx, rdi",
    "call [rbx + {errno_location}]; mov r12, rax; mov r13d, [rax]",
    "lea rdi, [rbx + {thread}]; xor esi, esi; lea rdx, [rip + 3f]; mov rcx, rbx",
    "call [rbx + {pthread_create}]; mov [rbx + {launch_error}], eax",
    "mov [r12], r13d",
    "pop r13; pop r12; pop rbx; ret",
    // The new thread.
    "3: push rbx; mov rbx, rdi",
    "call [rbx + {pthread_self}]; mov rdi, rax; call [rbx + {pthread_detach}]",
    "mov rax, [rbx + {register_atfork}]; test rax, rax; jz 4f",
    "lea rdi, [rip + 8f]; xor esi, esi; xor edx, edx; xor ecx, ecx; call rax",
    "4: mov rdi, [rbx + {path}]; add rdi, rbx; mov esi, {flags}; call [rbx + {dlopen}]",
    "mov qword ptr [rbx + {fork_patience_ms}], 0",
    "test rax, rax; jz 5f",
    "mov rdi, rax; mov rsi, [rbx + {function}]; add rsi, rbx; call [rbx + {dlsym}]",
    "test rax, rax; jz 5f",
    "mov rdi, [rbx + {argument}]; add rdi, rbx; call rax; jmp 6f",
    "5: call [rbx + {dlerror}]",
    "6: mov [rbx + {reply}], rax",
    "mov edi, {reply_stays_us}; call [rbx + {usleep}]",
    "mov rax, [rbx + {munmap}]; lea rdi, [rip + 2b]; mov rsi, [rbx + {bytes}]",
    "cmp qword ptr [rbx + {register_atfork}], 0; pop rbx; jnz 7f",
    // Tail-call `munmap`, so that it returns to the C library and not to these unmapped pages.
    "jmp rax",
    "7: ret",
    // The handler that runs before a fork. It sleeps by a raw call, which neither sets errno nor can be cancelled.
    "8: lea rdx, [rip + 2b + {code_bytes}]",
    "cmp qword ptr [rdx + {fork_patience_ms}], 0; jle 7b",
    "lock dec qword ptr [rdx + {fork_patience_ms}]",
    "push 1000000; push 0; mov rdi, rsp; xor esi, esi; mov eax, {nanosleep}; syscall",
    "add rsp, 16; jmp 8b",
);
