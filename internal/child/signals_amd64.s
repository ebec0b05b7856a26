#include "textflag.h"

// The kernel calls this with the C convention: write(signalPipe, info, 24).
TEXT handler<>(SB), NOSPLIT|NOFRAME, $0
	MOVL ·signalPipe(SB), DI
	MOVL $24, DX
	MOVL $1, AX
	SYSCALL
	RET

TEXT ·handlerAddress(SB), NOSPLIT, $0-8
	LEAQ handler<>(SB), AX
	MOVQ AX, ret+0(FP)
	RET
